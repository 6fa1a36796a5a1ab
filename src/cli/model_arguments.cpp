#include "cli/model_arguments.h"

#include "base/files.h"
#include "base/topology.h"
#include "cli/download_bar.h"
#include "library/fit.h"
#include "library/local_models.h"
#include "place/choice.h"
#include "server/host.h"
#include "text/characters.h"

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

}  // namespace

void declare_sampling(Arguments& arguments, Sampling& sampling) {
  arguments.number("--temp,--temperature", sampling.temperature, "0 is greedy. Sampling defaults are the model's", 0.F,
                   100.F);
  arguments.number("--top-k", sampling.top_k, "Keep this many tokens; 0 keeps all", 0);
  arguments.number("--top-p", sampling.top_p, "Keep the likeliest tokens up to this probability", 0.F, 1.F);
  arguments.number("--min-p", sampling.min_p, "Drop tokens below this fraction of the likeliest", 0.F, 1.F);
  arguments.number("--repeat-penalty,--repetition-penalty", sampling.repetition_penalty, "1 is none", 0.01F, 100.F);
  arguments.number("--repeat-last-n", sampling.repeat_last_n,
                   "The latest tokens that it covers; -1 for all. Default: 64", -1);
  arguments.number("--presence-penalty", sampling.presence_penalty, "0 is none", -2.F, 2.F);
  arguments.number("--frequency-penalty", sampling.frequency_penalty, "0 is none", -2.F, 2.F);
  arguments.number("--seed", sampling.seed, "Default: a random one", uint64_t{0});
}

void ModelArguments::declare(Arguments& arguments) {
  arguments.text("MODEL", "", name,
                 "A GGUF file, a safetensors folder, org/repo[:quant], or a name from 'hone models'");
  declare_options(arguments);
}

void ModelArguments::declare_options(Arguments& arguments) {
  arguments.number("--threads", options.threads, "Default: one for each core", 1, 1024);
  arguments.number("--ctx", options.context, "Most tokens in one sequence; reserves nothing. Default: the model's", 1);
  declare_rope(arguments, options.rope);
  arguments.value("--chat-template-file", "FILE", "A Jinja template, in place of the model's own",
                  [this](const std::string& path) {
                    options.chat_template = read_file(path);
                    if (options.chat_template.empty()) fail("the file is empty");
                  });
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
  arguments.text("--draft", "MODEL", draft,
                 "A small model with the same vocabulary, to draft tokens. Default: the catalogue's, if it is here");
  arguments.choice("--quantize", options.quantize, "Quantise a 16-bit model, and keep the result for the next start",
                   quantizations());
  arguments.value("-mm,--mmproj", "FILE", "The vision tower of a GGUF model. Default: the mmproj file beside it",
                  [this](const std::string& path) { options.projector = expand_home(path); });
  arguments
      .value("--no-mmproj", "", "Leave the model's vision tower out",
             [this](const std::string&) { options.projector = ""; })
      .values = Arguments::Argument::Count::none;
  arguments.number("--image-max-tokens", options.image_tokens,
                   "The most tokens for one image. Default: the model's, up to 4096", 1);
  arguments
      .value("--lora", "PATH", "A LoRA adapter: a GGUF file or a PEFT folder; may be repeated",
             [this](const std::string& path) { options.adapters.push_back(expand_home(path)); })
      .values = Arguments::Argument::Count::many;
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

std::filesystem::path ModelArguments::resolve() const {
  if (!name.empty()) return resolve_model(name, download_bar());
  const std::optional<LocalModel> chosen = chosen_default_model();
  const std::string usual = chosen ? chosen->name : recommended_model(options);
  fmt::print(stderr, "No model was named; the default is {}\n", printable(chosen ? usual : *catalogue_hub_name(usual)));
  return download_model(usual, download_bar());
}

Engine ModelArguments::open(const std::filesystem::path& path) const {
  EngineOptions chosen = options;
  if (options.speculate)
    chosen.draft = draft.empty() ? catalogue_draft(path) : Draft{resolve_model(draft, download_bar())};
  return Engine(path, chosen);
}

void ModelArguments::fix(ModelHost& host, const std::filesystem::path& path, std::string alias) const {
  Engine engine = open(path);
  // Ollama names its files by their hashes.
  if (alias.empty()) alias = engine.info().name.starts_with("sha256-") && !name.empty() ? name : engine.info().name;
  host.fix(std::move(engine), std::move(alias), path);
}

}  // namespace hone
