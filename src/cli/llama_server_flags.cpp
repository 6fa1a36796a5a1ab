#include "cli/llama_server_flags.h"

#include <algorithm>

namespace hone {
namespace {

// Each goes to the nearest that is no coarser.
std::vector<std::pair<std::string, std::optional<CacheType>>> llama_cache_types() {
  return {{"f32", CacheType::f32}, {"f16", CacheType::f16}, {"bf16", CacheType::f16},
          {"q8_0", CacheType::q8}, {"q5_1", CacheType::q8}, {"q5_0", CacheType::q8},
          {"q4_1", CacheType::q4}, {"q4_0", CacheType::q4}, {"iq4_nl", CacheType::q4}};
}

void declare_needless(Arguments& arguments) {
  using Count = Arguments::Argument::Count;
  struct Needless {
    const char* names;
    Count values;
    const char* why;
  };
  constexpr Needless kNeedless[] = {
      {"-np,--parallel", Count::one, "there are no slots, and each request may use the whole context"},
      {"--jinja", Count::none, "the model's own template is always used"},
      {"-fa,--flash-attn", Count::maybe, "attention is always fused"},
      {"-b,--batch-size", Count::one, "Hone sizes each step"},
      {"-ub,--ubatch-size", Count::one, "Hone sizes each step"},
      {"-cb,--cont-batching", Count::none, "requests always share steps"},
      {"--no-mmap", Count::none, "weights are never mapped"},
      {"--embedding,--embeddings", Count::none, "an embedding model is known by its files"},
      {"--rerank,--reranking", Count::none, "a reranker is known by its files"},
      {"--metrics", Count::none, "/metrics is always served"},
  };
  for (const auto& [names, values, why] : kNeedless) {
    arguments.value(names, values == Count::none ? "" : "X", fmt::format("Ignored: {}", why), [](const std::string&) {})
        .values = values;
  }
}

}  // namespace

void LlamaServerFlags::declare(Arguments& arguments, ModelArguments& model) {
  arguments.text("-m,--model", "MODEL", model.name, "As MODEL");
  arguments.text("-hf,-hfr,--hf-repo", "REPO", model.name, "As MODEL");
  arguments.text("-hff,--hf-file", "FILE", file_, "The GGUF file in --hf-repo");
  arguments.number("-c,--ctx-size", model.options.context, "As --ctx; 0 for the model's own", 0);
  arguments.number("-t", model.options.threads, "As --threads; -1 for the default", -1, 1024);
  arguments.value("-ngl,--gpu-layers,--n-gpu-layers", "N", "0 is --device cpu; with any other, Hone places the layers",
                  [&model](const std::string& layers) {
                    if (layers == "0") model.options.device = "cpu";
                  });
  arguments.choice("-ctk,--cache-type-k", keys_, "As --kv", llama_cache_types()).placeholder = "TYPE";
  arguments.choice("-ctv,--cache-type-v", values_, "As --kv; the finer of the two serves for both", llama_cache_types())
      .placeholder = "TYPE";
  declare_needless(arguments);
}

void LlamaServerFlags::apply(ModelArguments& model) const {
  model.options.threads = std::max(model.options.threads, 0);
  if (!file_.empty()) {
    if (model.name.empty()) fail("--hf-file needs --hf-repo");
    model.name = fmt::format("{}:{}", model.name.substr(0, model.name.find(':')), file_);
  }
  // CacheType goes from fine to coarse.
  if (keys_ || values_) model.options.cache = std::min(keys_.value_or(CacheType::q4), values_.value_or(CacheType::q4));
}

}  // namespace hone
