#include "cli/model_arguments.h"

#include <cfloat>
#include "base/files.h"
#include "base/topology.h"
#include "cli/download_bar.h"
#include "cli/reply_arguments.h"
#include "cli/settings.h"
#include "engine/sampling/chain.h"
#include "library/facts.h"
#include "library/fit.h"
#include "library/local_models.h"
#include "models/model.h"
#include "place/choice.h"
#include "server/host.h"
#include "text/characters.h"
#include "text/family_template.h"
#include "text/request_json.h"

namespace hone {
namespace {

std::vector<std::pair<std::string, CacheType>> cache_types() {
  return {{"auto", CacheType::automatic},
          {"f32", CacheType::f32},
          {"f16", CacheType::f16},
          {"q8", CacheType::q8},
          {"q4", CacheType::q4}};
}

std::vector<std::pair<std::string, Quantization>> quantizations() {
  using enum Quantization;
  return {{"q8_0", q8_0}, {"q6_k", q6_k}, {"q5_k_m", q5_k_m}, {"q4_k_m", q4_k_m}};
}

// As llama.cpp spells them.
void declare_rope(Arguments& arguments, RopeScaling& rope) {
  using enum RopeScaling::Type;
  arguments.choice("--rope-scaling", rope.type, "How to scale RoPE. Default: the model's way, or linear",
                   {{"none", none}, {"linear", linear}, {"yarn", yarn}});
  arguments.number("--rope-scale", rope.factor, "Stretch the context by this factor", 1.0, 1024.0);
  arguments.number("--yarn-orig-ctx", rope.original_context, "The context before the stretch. Default: the model's", 1);
}

constexpr auto kMayRepeat = Arguments::Argument::Count::many;

void add_scaled_adapters(const std::string& list, EngineOptions& options) {
  for (const std::string& item : split(list, ',')) {
    const size_t colon = item.rfind(':');
    if (colon == std::string::npos) fail("expected FILE:SCALE");
    const double scale = parse_number(std::string_view(item).substr(colon + 1), -1e3, 1e3);
    options.adapter_scales[options.adapters.emplace_back(expand_home(item.substr(0, colon)))] = scale;
  }
}

// KEY=TYPE:VALUE, with commas between several.
void add_overrides(const std::string& list, EngineOptions& options) {
  for (const std::string& item : split(list, ',')) {
    const size_t equals = item.find('=');
    const size_t colon = item.find(':', equals);
    if (colon == std::string::npos) fail("expected KEY=TYPE:VALUE");
    const std::string type = item.substr(equals + 1, colon - equals - 1);
    const std::string text = item.substr(colon + 1);
    Json value;
    if (type == "str") value = text;
    if (type == "int") value = parse_number(text, INT64_MIN);
    if (type == "float") value = parse_number(text, -DBL_MAX);
    if (const std::optional<bool> on = parse_switch(text); type == "bool" && on) value = *on;
    if (value.is_null()) fail("expected int, float or str and a value, or bool:true or bool:false");
    options.metadata[item.substr(0, equals)] = to_text(value);
  }
}

// What makes no sense for any model but the one that it was meant for.
void declare_own_options(Arguments& arguments, ModelArguments& model) {
  EngineOptions& options = model.options;
  declare_rope(arguments, options.rope);
  arguments.value("--chat-template-file", "FILE", "A Jinja template, in place of the model's own",
                  [&](const std::string& path) {
                    options.chat_template = read_file(expand_home(path));
                    if (options.chat_template.empty()) fail("the file is empty");
                  });
  arguments.value(
      "--chat-template", "JINJA", "The same as text, or a name such as chatml", [&](const std::string& text) {
        options.chat_template = contains(text, "{{") || contains(text, "{%") ? text : named_template(text);
        if (options.chat_template.empty())
          fail("Hone has no template of that name; leave it out for the model's own, or pass --chat-template-file");
      });
  arguments.value(
      "--draft", "MODEL",
      "A small model with the same vocabulary, to draft tokens. Default: the catalogue's, if it is here",
      [&](const std::string& name) { std::tie(model.draft, model.draft_required) = std::pair(name, true); });
  arguments
      .value("--draft-if-useful", "MODEL", "",
             [&](const std::string& name) { std::tie(model.draft, model.draft_required) = std::pair(name, false); })
      .hidden = true;
  arguments.choice("--quantize", options.quantize, "Quantise a 16-bit model, and keep the result for the next start",
                   quantizations());
  arguments.value("-mm,--mmproj", "FILE", "The vision tower of a GGUF model. Default: the mmproj file beside it",
                  [&](const std::string& path) { options.projector = expand_home(path); });
  arguments
      .value("--lora", "PATH", "A LoRA adapter: a GGUF file or a PEFT folder; may be repeated",
             [&](const std::string& path) { options.adapters.push_back(expand_home(path)); })
      .values = kMayRepeat;
  arguments
      .value("--lora-scaled", "FILE:SCALE", "The same, with its effect multiplied",
             [&](const std::string& list) { add_scaled_adapters(list, options); })
      .values = kMayRepeat;
}

std::filesystem::path download_default(const EngineOptions& options) {
  const std::optional<LocalModel> chosen = chosen_default_model();
  const std::string usual = chosen ? chosen->name : recommended_model(options);
  fmt::print(stderr, "No model was named; the default is {}\n", printable(chosen ? usual : *catalogue_hub_name(usual)));
  return download_model(usual, download_bar());
}

// It runs its samplers in another order, and has a model think even where the template would not.
void add_llama_servers_defaults(RequestDefaults& defaults) {
  std::optional<std::vector<SamplerStage>>& order = defaults.request.sampling.samplers;
  if (!order) order.emplace(kLlamaSamplers.begin(), kLlamaSamplers.end());
  Json variables = parse_object(defaults.conversation.template_arguments).value_or(Json::object());
  variables.emplace("enable_thinking", true);
  defaults.conversation.template_arguments = to_text(variables);
}

int own_context(const std::filesystem::path& path, EngineOptions options) {
  if (!options.rope.given() && options.metadata.empty()) return facts_of(path).context;
  ModelFiles files = open_model_files(path);
  override_metadata(files, options.metadata);
  options.context = 0;
  return build_model(files, options).context;
}

}  // namespace

void ModelArguments::declare(Arguments& arguments) {
  arguments.text("MODEL", "", name,
                 "A GGUF file, a safetensors folder, org/repo[:quant], or a name from 'hone models'");
  declare_options(arguments);
}

void ModelArguments::declare_options(Arguments& arguments) {
  declared = &arguments;
  arguments.scope = Arguments::Scope::any;
  arguments.number("--threads", options.threads, "Default: one for each core", 1, 1024);
  arguments.value("--ctx", "N", "Most tokens in one sequence; reserves nothing. Default: the model's",
                  [this](const std::string& text) {
                    std::tie(options.context, context_is_bound) = std::pair(parse_number(text, 1), false);
                  });
  arguments
      .value("--max-ctx", "N", "",
             [this](const std::string& text) {
               std::tie(options.context, context_is_bound) = std::pair(parse_number(text, 0), true);
             })
      .hidden = true;
  arguments.bytes("--memory", options.memory,
                  "For weights and the KV cache together. Default: what the system can spare");
  arguments.bytes("--disk-cache", options.disk_cache,
                  "For the prefix cache on disk; 0 for none. Default: a tenth of the free space, up to 20 GiB");
  arguments.value("--device", "DEVICES",
                  "auto, cpu, cuda, vulkan or metal; or particular ones, such as cuda:0,cuda:1 or vulkan:0=2GiB",
                  [this](const std::string& text) {
                    parse_devices(text);
                    options.device = text;
                  });
  arguments.choice("--kv", options.cache, "The KV cache's type", cache_types());
  arguments.choice("--tuning", options.tuning,
                   "auto: stored results, and a server searches while idle. stored: never search. off: default kernels",
                   {{"auto", Tuning::automatic}, {"stored", Tuning::stored}, {"off", Tuning::off}});
  arguments.choice("--speculate", options.speculate,
                   "auto: use speculative decoding where it is faster; it changes no reply",
                   {{"auto", true}, {"off", false}});
  arguments.flag("--no-mmproj", "Leave the model's vision tower out", [this] { options.projector = ""; });
  arguments.number("--image-max-tokens", options.image_tokens,
                   "The most tokens for one image. Default: the model's, up to 4096", 1);
  arguments.number("--image-min-tokens", options.image_min_tokens, "The fewest, for Qwen's models", 1);

  arguments.scope = Arguments::Scope::model;
  declare_own_options(arguments, *this);

  arguments.scope = Arguments::Scope::general;  // these two are only checked here: see find_models_as_told
  arguments
      .value("--models-dir", "FOLDER", "Find models here too; may be repeated",
             [](const std::string& folder) {
               if (std::error_code ignored; !is_directory(expand_home(folder), ignored))
                 fail("there is no such folder");
             })
      .values = kMayRepeat;
  arguments
      .value("--model-file", "PATH", "List this GGUF file or safetensors folder too; may be repeated",
             [](const std::string& path) {
               if (std::error_code ignored; !exists(expand_home(path), ignored)) fail("there is no such file");
             })
      .values = kMayRepeat;
  arguments.scope = Arguments::Scope::none;
}

void ModelArguments::declare_replies(Arguments& arguments) {
  declare_reply_options(arguments, defaults);
  Arguments::Argument& overrides =
      arguments.value("--override-kv", "KEY=TYPE:VALUE", "In place of a key of the GGUF; may be repeated",
                      [this](const std::string& list) { add_overrides(list, options); });
  overrides.values = kMayRepeat;
  overrides.scope = Arguments::Scope::model;
}

void ModelArguments::declare_queue(Arguments& arguments) {
  arguments.scope = Arguments::Scope::any;
  arguments.number("--idle", options.idle, "Seconds after which unused cache moves to disk. Default: 600", 0)
      .placeholder = "SECONDS";
  arguments.number("--max-queue", options.max_queue, "Requests that may wait; more get 429. Default: 256", 1);
  arguments.scope = Arguments::Scope::none;
}

ModelArguments ModelArguments::for_model(const LocalModel& model, bool named, const UserSettings& settings) const {
  const auto applies = [&](const Given& given, bool own) {
    const Arguments::Argument* argument = declared->find(given.key);
    return argument != nullptr &&
           (argument->scope == Arguments::Scope::any || (own && argument->scope == Arguments::Scope::model));
  };
  std::vector<Given> typed = declared->typed;
  std::erase_if(typed, [&](const Given& given) { return !applies(given, named); });
  for (Given& given : typed) {
    if (given.key == "ctx" && !named) given.key = "max-ctx";
  }

  ModelArguments chosen;
  Arguments arguments;
  chosen.declare_options(arguments);
  chosen.declare_replies(arguments);
  chosen.declare_queue(arguments);
  for (const Given& given : layered(layered(settings.general(), settings.of(model)), typed)) {
    if (applies(given, true)) arguments.apply(given);
  }
  int& context = chosen.options.context;
  if (chosen.context_is_bound && context > 0) context = std::min(context, own_context(model.path, chosen.options));
  if (as_llama_server) add_llama_servers_defaults(chosen.defaults);
  chosen.tune_options = chosen.kernel_options();
  std::tie(chosen.name, chosen.alias, chosen.as_llama_server, chosen.declared) =
      std::tie(name, alias, as_llama_server, declared);
  return chosen;
}

std::vector<std::string> ModelArguments::kernel_options() const {
  std::vector<std::string> words{"--threads", std::to_string(thread_count(options.threads))};
  if (options.context > 0) words.insert(words.end(), {"--ctx", std::to_string(options.context)});
  for (const auto& [word, type] : cache_types()) {
    if (type == options.cache) words.insert(words.end(), {"--kv", word});
  }
  for (const auto& [word, quantization] : quantizations()) {
    if (quantization == options.quantize) words.insert(words.end(), {"--quantize", word});
  }
  for (const std::filesystem::path& adapter : options.adapters)
    words.insert(words.end(), {"--lora", absolute(adapter).string()});
  return words;
}

std::filesystem::path ModelArguments::resolve() {
  const std::filesystem::path path = name.empty() ? download_default(options) : resolve_model(name, download_bar());
  *this = for_model(aliased(path), /*named=*/true, UserSettings());
  return path;
}

LocalModel ModelArguments::aliased(const std::filesystem::path& path) const {
  LocalModel model = model_at(path);
  model.path = path;
  if (!alias.empty()) model.aliases.push_back(alias);
  return model;
}

void ModelArguments::fix(ModelHost& host, const std::filesystem::path& path) const {
  Engine engine = open(path, download_bar());
  // A manifest's files are named by their hashes, or are another model's.
  const bool by_name = !name.empty() && (engine.info().name.starts_with("sha256-") || is_ollama_manifest(path));
  std::string shown = !alias.empty() ? alias : by_name ? name : engine.info().name;
  host.fix(std::move(engine), std::move(shown), aliased(path), *this);
}

}  // namespace hone
