#include "library/facts.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <vector>

#include "backend/cpu/calls.h"
#include "base/files.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "format/names.h"
#include "graph/budget.h"
#include "hone/error.h"
#include "models/model.h"
#include "models/vision/tower.h"
#include "plan/cache_bits.h"
#include "plan/cost.h"
#include "text/chat.h"
#include "text/infill.h"

namespace hone {
namespace {

namespace fs = std::filesystem;

// A step's buffers follow the model's width, and so, loosely, its size.
size_t scratch_beside(size_t weight_bytes) { return std::min(16 * kMiB + weight_bytes / 8, 512 * kMiB); }

// A text is one step, which holds several rows of each width at once.
size_t encoder_scratch(const Model& model) {
  const int widest = std::ranges::max(model.graph.nodes(), {}, &Node::width).width;
  return 16 * kMiB +
         sizeof(float) * std::max(model.context, 2048) * (2 * widest + 12 * model.graph.nodes().back().width);
}

void count_weights(const ModelFiles& files, ModelFacts& facts) {
  std::map<Type, double> by_type;
  for (const auto& [name, tensor] : files.tensors) {
    double weights = 1;
    for (const int64_t side : tensor.shape) weights *= static_cast<double>(side);
    if (tensor.type == Type::u8) weights *= name.ends_with("_blocks") ? 2 : 0;  // MXFP4's codes, or its scales
    by_type[tensor.type == Type::u8 ? Type::mxfp4 : tensor.type] += weights;
    facts.parameters += weights;
  }
  facts.quant =
      type_info(std::ranges::max_element(by_type, {}, [](const auto& entry) { return entry.second; })->first).name;
}

void count_layers(const Graph& graph, ModelFacts& facts) {
  for (Value value = 0; value < graph.size(); ++value) {
    const Node& node = graph[value];
    if (node.is<op::Moe>()) facts.expert_read_bytes += node.cost(0).bytes;
    // Other convolutions are only a part of a layer.
    const auto* convolution = std::get_if<op::Conv1d>(&node.op);
    const bool mixes = convolution == nullptr || (!convolution->silu && graph[node.inputs[0]].is<op::Elementwise>());
    if (node.state() && mixes) ++facts.layers;
    if (const auto* attention = std::get_if<op::Attention>(&node.op))
      facts.prefers_f16_cache = attention->prefers_f16_cache;
  }
  if (graph.is_encoder()) return;
  const StateLayout floats =
      StatePlan(graph, [&](Value value) { return graph[value].state().value_or(StateSpec{}).floats; }).layout;
  facts.position_values = floats.page_bytes;
  facts.window_values = floats.window_bytes() * kPageTokens;
  facts.recurrent_bytes = sizeof(float) * floats.recurrent_bytes;
}

// As the CPU would lay them out, with its padding. Planning compiles nothing.
void count_planned_bytes(const Graph& graph, ModelFacts& facts) {
  using enum CacheType;
  for (const CacheType cache : {automatic, f32, f16, q8, q4}) {
    const cpu::Plan plan(graph, usable_tiers()[0], {.cache_bits = cache_bits_of(cache, graph)});
    facts.scratch_bytes = std::max(facts.scratch_bytes, cpu::scratch_bytes(plan, StepSettings().chunk));
    if (facts.position_values == 0) continue;
    facts.planned_bytes_a_value[cache] =
        static_cast<double>(plan.state.layout.page_bytes) / static_cast<double>(kPageTokens * facts.position_values);
  }
}

bool has_predictor(const ModelFiles& files) try {
  return build_predictor(files, {}).has_value();
} catch (const Error&) {
  return false;  // the model runs without it
}

FileStamp stamp_if_readable(const fs::path& path) try { return File(path).opened_as(); } catch (const Error&) {
  return {};
}

// Of a file and any projectors beside it, or of every file in a folder.
std::vector<FileStamp> stamps_of(const fs::path& path) {
  std::vector<FileStamp> stamps{stamp_if_readable(path)};
  std::error_code not_a_folder;
  for (const auto& entry : fs::directory_iterator(path, not_a_folder)) stamps.push_back(stamp_if_readable(entry));
  if (!not_a_folder) return stamps;
  for (const auto& entry : fs::directory_iterator(path.parent_path(), not_a_folder)) {
    if (lower_case(entry.path().filename().string()).find("mmproj") != std::string::npos)
      stamps.push_back(stamp_if_readable(entry));
  }
  return stamps;
}

// Making a tokenizer takes too long for a list of models, so this looks for the tokens' spellings.
void find_abilities(const ModelFiles& files, const Model& model, ModelFacts& facts) {
  if (model.pooler) {
    facts.abilities.task = model.pooler->task;
    const Graph& last = model.pooler->head ? *model.pooler->head : model.graph;
    if (model.pooler->task == Abilities::Task::embedding) facts.dimensions = last.nodes().back().width;
    facts.scratch_bytes = encoder_scratch(model);
    return;
  }
  const bool gguf = files.format == ModelFiles::Format::gguf;
  const auto tokens = files.metadata.find("tokenizer.ggml.tokens");
  const std::string tokenizer =
      gguf || !fs::exists(files.path / "tokenizer.json") ? "" : read_file(files.path / "tokenizer.json");
  const auto has = [&](std::string_view spelling) {
    if (tokens == files.metadata.end()) return tokenizer.find(spelling) != std::string::npos;
    return std::ranges::any_of(*tokens, [&](const nlohmann::json& token) {
      return token.is_string() && token.get_ref<const std::string&>() == spelling;
    });
  };
  facts.abilities.infill = std::ranges::any_of(kInfillPrefixes, has);
  const std::optional<Vision> vision = find_vision(files, model.graph, {});
  facts.abilities.vision =
      vision && has(vision->tower.placeholder.empty() ? vision->tower.marker : vision->tower.placeholder);
}

}  // namespace

double ModelFacts::bytes_a_value(CacheType cache) const {
  if (const auto planned = planned_bytes_a_value.find(cache); planned != planned_bytes_a_value.end())
    return planned->second;
  if (cache == CacheType::f32) return 4;
  if (cache == CacheType::f16 || (cache == CacheType::automatic && prefers_f16_cache)) return 2;
  return cache == CacheType::q4 ? 0.56 : 1.06;
}

size_t ModelFacts::window_bytes(CacheType cache) const {
  return static_cast<size_t>(static_cast<double>(window_values) * bytes_a_value(cache));
}

size_t ModelFacts::bytes_of_positions(size_t tokens, CacheType cache) const {
  const double bytes = static_cast<double>(tokens) * static_cast<double>(position_values) * bytes_a_value(cache);
  return static_cast<size_t>(std::min(bytes, 0x1p60));
}

size_t ModelFacts::memory_for(size_t tokens, CacheType cache) const {
  const size_t empty =
      conversation_bytes(bytes_of_positions(kPageTokens, cache), recurrent_bytes + window_bytes(cache), 0);
  return weight_bytes + scratch_bytes + empty + bytes_of_positions(tokens, cache);
}

int ModelFacts::context_in(size_t memory, CacheType cache) const {
  if (memory >= memory_for(context, cache)) return context;
  if (memory <= memory_for(0, cache)) return 0;
  const double tokens = static_cast<double>(memory - memory_for(0, cache)) / bytes_a_value(cache);
  return static_cast<int>(tokens / static_cast<double>(position_values)) / 1024 * 1024;
}

ModelFacts ModelFacts::scaled(double factor) const {
  ModelFacts facts = *this;
  facts.weight_bytes = static_cast<size_t>(factor * static_cast<double>(weight_bytes));
  facts.expert_bytes = static_cast<size_t>(factor * static_cast<double>(expert_bytes));
  facts.read_bytes *= factor;
  facts.expert_read_bytes *= factor;
  return facts;
}

std::vector<std::string> capabilities(const Abilities& abilities) {
  std::vector<std::string> words{std::array{"completion", "embedding", "reranking"}[static_cast<int>(abilities.task)]};
  if (abilities.vision) words.emplace_back("vision");
  if (abilities.infill) words.emplace_back("insert");
  return words;
}

ModelFacts facts_of(const ModelFiles& files) {
  const Model model = build_model(files);
  const Cost cost = token_cost(model.graph, {}, 0);
  ModelFacts facts{.family = model.family,
                   .context = model.context,
                   .weight_bytes = weight_bytes(model.graph),
                   .read_bytes = cost.bytes,
                   .multiplies = cost.integer_macs + cost.float_macs,
                   .expert_bytes = expert_bytes(model.graph)};
  count_weights(files, facts);
  count_layers(model.graph, facts);
  find_abilities(files, model, facts);
  if (model.pooler) return facts;
  count_planned_bytes(model.graph, facts);
  facts.has_predictor = has_predictor(files);
  return facts;
}

// A server asks with every request for a model that is not loaded, and a large vocabulary takes a tenth of a second.
ModelFacts facts_of(const fs::path& path) {
  struct Known {
    std::vector<FileStamp> stamp;
    ModelFacts facts;
    std::string error;
  };
  static std::mutex mutex;
  static std::map<fs::path, Known> memo;

  const std::vector<FileStamp> stamp = stamps_of(path);
  const std::scoped_lock lock(mutex);
  const auto [entry, is_new] = memo.try_emplace(path);
  Known& known = entry->second;
  if (is_new || known.stamp != stamp) {
    try {
      known = {stamp, facts_of(open_model_files(path))};
    } catch (const Error& error) {
      known = {stamp, {}, error.what()};
    }
    trim_heap();
  }
  if (!known.error.empty()) throw Error(known.error);
  return known.facts;
}

ModelFacts facts_if_any(const fs::path& path) try { return facts_of(path); } catch (const std::runtime_error&) {
  return {};
}

Abilities chat_abilities(const fs::path& path, const std::string& chat_template) {
  static std::mutex mutex;
  static std::map<std::pair<fs::path, std::string>, std::pair<std::vector<FileStamp>, Abilities>> memo;

  Abilities abilities = facts_of(path).abilities;
  if (abilities.task != Abilities::Task::generation) return abilities;
  const std::vector<FileStamp> stamp = stamps_of(path);
  const std::scoped_lock lock(mutex);
  auto& known = memo[{path, chat_template}];
  if (known.first == stamp) return known.second;
  try {
    const Chat chat(read_text_settings(open_model_files(path), chat_template));
    abilities.tools = chat.lists_tools();
    abilities.reasoning = chat.reply_format().reasons();
  } catch (const Error&) {
    abilities.tools = abilities.reasoning = false;  // it takes only plain prompts
  }
  trim_heap();
  known = {stamp, abilities};
  return abilities;
}

ModelFacts facts_of(const CatalogueModel& model, const CatalogueModel::Edition& edition) {
  return {.quant = edition.quant,
          .parameters = model.parameters,
          .layers = model.layers,
          .context = model.context,
          .weight_bytes = edition.bytes,
          .scratch_bytes = scratch_beside(edition.bytes),
          .read_bytes = static_cast<double>(edition.read_bytes),
          .multiplies = model.active_parameters,
          .expert_bytes = edition.expert_bytes,
          .expert_read_bytes = static_cast<double>(edition.expert_bytes) * model.experts_used,
          .position_values = model.position_values,
          .recurrent_bytes = model.recurrent_bytes,
          .window_values = model.window_values,
          .prefers_f16_cache = model.window_values > 0,
          .abilities = {model.can("embedding")   ? Abilities::Task::embedding
                        : model.can("reranking") ? Abilities::Task::reranking
                                                 : Abilities::Task::generation}};
}

}  // namespace hone
