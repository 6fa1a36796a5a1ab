#include "models/vision/tower_builder.h"

#include "base/fail.h"
#include "format/json_file.h"
#include "models/converted.h"
#include "models/layers/rope.h"

namespace hone {
namespace {

using nlohmann::json;

constexpr int kDefaultImageTokens = 4096;  // as in llama.cpp. Attention's cost grows as the square
constexpr int kMostPatches = 1 << 15;

// Newer folders keep the image processor's settings among the processor's.
json read_processor(const ModelFiles& files) {
  if (files.format == ModelFiles::Format::gguf) return json::object();
  const auto read = [&](const char* name) {
    return std::filesystem::exists(files.path / name) ? read_json_object(files.path / name) : json::object();
  };
  return read("processor_config.json").value("image_processor", read("preprocessor_config.json"));
}

std::vector<float> padded(std::vector<float> bias, int rows) {
  if (!bias.empty()) bias.resize(rows);
  return bias;
}

}  // namespace

TowerBuilder::TowerBuilder(const ModelFiles& files, const Config& config, WeightReader& weights, int text_width,
                           int image_tokens)
    : GraphBuilder(config, weights, config.positive(key::kLayerNormEpsilon, config.positive(key::kEpsilon, 1e-6))),
      files(files),
      processor(read_processor(files)),
      text_width(text_width),
      image_tokens(image_tokens) {
  weights.use_prefixes("v.", "blk.");
  tower.patch = config.count(key::kPatch, 16);
  for (const auto& [name, colours] : {std::pair("image_mean", &tower.mean), {"image_std", &tower.deviation}}) {
    const auto listed =
        config.find<std::vector<float>>({name, ""}).value_or(processor.value(name, std::vector<float>()));
    if (listed.size() == colours->size()) std::ranges::copy(listed, colours->begin());
  }
}

int TowerBuilder::setting(const char* pointer, int fallback, int most) const {
  const json value = processor.value(json::json_pointer(pointer), json());
  if (value.is_null()) return fallback;
  if (!value.is_number() || value < 1 || value > most)
    fail("its image processor's {} is not from 1 to {}", pointer, most);
  return value.get<int>();
}

int TowerBuilder::token_limit(int own) const {
  const int wanted = image_tokens > 0 ? image_tokens : std::min(own, kDefaultImageTokens);
  return std::clamp(wanted, 1, kMostPatches / (tower.merge * tower.merge));
}

// A video's two frames are one image twice, so their weights add up.
Value TowerBuilder::embed_patches() {
  constexpr Weight kFirst = named("v.patch_embd.weight");
  constexpr Weight kSecond = named("v.patch_embd.weight.1");
  const int hidden = config.count(key::kHidden);
  const int area = tower.patch * tower.patch;
  std::vector<Matrix> parts{weights.table(kFirst, 3 * area)};
  if (weights.has(kSecond)) parts.push_back(weights.table(kSecond, 3 * area));
  const int frames = parts[0].rows / hidden;
  if (frames * hidden != parts[0].rows || parts.back().rows != parts[0].rows)
    config.invalid(key::kPatch, "that of its weights");

  Matrix sum{parts[0].name, Type::f32, hidden, round_up(3 * area, kGemmColumns), 1, parts[0].pieces};
  sum.convert = [=, columns = size_t{1} * sum.columns](int /*index*/, int first, int length, std::byte* out) {
    std::vector<float> rows(length * columns);
    for (const Matrix& part : parts) {
      // [row][channel][frame][pixel]
      for (size_t i = 0; const float weight : part.read_floats(0, first * frames, length * frames)) {
        const size_t plane = i / area / frames;
        rows[plane / 3 * columns + plane % 3 * area + i++ % area] += weight;
      }
    }
    std::ranges::copy(std::as_bytes(std::span(rows)), out);
  };
  const Value pixels = graph.add(op::Input{sum.columns});
  return graph.add(op::Matmul{std::move(sum), weights.bias(kFirst, hidden)}, {pixels});
}

op::Attention TowerBuilder::attention() const {
  const int heads = config.count(key::kHeads, 12);
  const int size = config.count(key::kHeadSize, config.count(key::kHidden) / heads);
  return {.heads = heads,
          .kv_heads = config.count(key::kKvHeads, heads),
          .head_size = size,
          .scale = 1 / std::sqrt(static_cast<float>(size)),
          .mask = op::Attention::Mask::bidirectional,
          .encoder = true};
}

Value TowerBuilder::axial_rope_table(double base, std::array<int, 2> axes) {
  op::RopeTable table;
  for (const int axis : axes) {
    std::ranges::copy(plain_rope(base, attention().head_size / 4).frequencies, std::back_inserter(table.frequencies));
    table.axes.resize(table.frequencies.size(), axis);
  }
  return graph.add(std::move(table));
}

Value TowerBuilder::add_layers(Value stream, const std::function<Value(Value)>& layer) {
  for (int index = 0; index < config.count(key::kLayers, 12); ++index) {
    weights.enter_layer(index);
    stream = layer(stream);
    weights.leave_layer();
  }
  return stream;
}

Value TowerBuilder::add_vit_layer(Value stream, std::optional<Value> rope_table) {
  const int hidden = graph[stream].width;
  const op::Attention attend = attention();
  constexpr Weight kFused = in_layer("attn_qkv.weight");
  constexpr std::array kApart{in_layer("attn_q.weight"), in_layer("attn_k.weight"), in_layer("attn_v.weight")};
  Value x = layer_norm(in_layer("ln1.weight"), stream);
  std::vector<Value> qkv;
  for (int role = 0; role < 3; ++role) {
    const Value heads =
        weights.has(kFused)
            ? graph.add(slice(weights.linear(kFused, 3 * hidden, hidden), role * hidden, hidden, 3 * hidden), {x})
            : project(kApart[role], x, hidden);
    qkv.push_back(rope_table && role < 2 ? graph.add(op::Rope{attend.head_size}, {heads, *rope_table}) : heads);
  }
  stream = add(stream, project(in_layer("attn_out.weight"), graph.add(attend, qkv), hidden));

  // Older mmproj files have these two names the wrong way round.
  std::array names{in_layer("ffn_up.weight"), in_layer("ffn_down.weight")};
  if (weights.rows(names[0]) < weights.rows(names[1])) std::swap(names[0], names[1]);
  const int width = weights.rows(names[0]);
  const op::Matmul up = weights.linear(names[0], width, hidden);
  const op::Matmul down = weights.linear(names[1], hidden, width);
  const std::vector<int> inner = padded_indices(width, kGemmColumns);
  const std::vector<int> outer = padded_indices(hidden);
  x = layer_norm(in_layer("ln2.weight"), stream);
  x = graph.add(op::Matmul{gathered(up.weight, inner, outer), padded(up.bias, round_up(width, kGemmColumns))}, {x});
  x = activate(activation::geglu, x);
  return add(stream, graph.add(op::Matmul{gathered(down.weight, outer, inner), down.bias}, {x}));
}

void TowerBuilder::finish_trunk(Value result) {
  graph.add(op::KeepOutputs{}, {result});
  tower.trunk = std::exchange(graph, {});
}

void TowerBuilder::finish_projector(Value result) {
  graph.add(op::KeepOutputs{}, {result});
  tower.projector = std::exchange(graph, {});
}

}  // namespace hone
