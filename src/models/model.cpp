#include "models/model.h"

#include <fmt/ranges.h>

#include <utility>

#include "base/fail.h"
#include "models/adapter.h"
#include "models/families/families.h"
#include "models/known_keys.h"
#include "models/layers/pooling.h"
#include "models/rotation.h"

namespace hone {
namespace {

constexpr Key kTransforms{"", "transform_config"};
constexpr std::string_view kHadamardManifest = "hadamard_packing.json";

const Family& find_family(const Config& config) {
  std::set<std::string> known;
  for (const Family& family : kFamilies) {
    const std::string name(config.gguf() ? family.gguf : family.hf);
    if (config.architecture() == name || config.architecture() == name + "_text") return family;
    known.insert(name);
  }
  fail("Hone does not know the family {}; choose a model of one of these: {}", excerpt(config.architecture()),
       fmt::join(known, ", "));
}

void refuse_unsupported(const ModelFiles& files, const Config& config, const Family& family) {
  if (config.gguf()) refuse_unknown_keys(files, config.architecture(), fmt::format("{}", fmt::join(family.keys, " ")));
  check_rotation(files);
  if (std::error_code error; !config.gguf() && std::filesystem::exists(files.path / kHadamardManifest, error)) {
    fail("{} says that its weights are rotated, which Hone supports only in a GGUF; choose or convert to that",
         kHadamardManifest);
  }
  if (config.equals(key::kCausal, "false") && family.pools != Family::Pools::always)
    config.unsupported(key::kCausal, "attention to later tokens");
  if ((config.equals(key::kBidirectional, "true") && family.hf != "gemma3") ||
      config.equals(key::kBidirectional, R"("all")")) {
    config.unsupported(key::kBidirectional, "attention to later tokens");
  }
  // The last two cover other types too, whose tensors are then refused.
  constexpr std::array<std::string_view, 4> kMethods{"mxfp4", "fp8", "modelopt", "compressed-tensors"};
  const auto method = config.section(key::kQuantization).find<std::string>(key::kQuantizationMethod);
  if (config.has(key::kQuantization) && std::ranges::count(kMethods, method.value_or("")) == 0) {
    config.unsupported(key::kQuantization, "quantised safetensors other than FP8, NVFP4 and MXFP4, only GGUF");
  }
  if (config.section(key::kQuantization).has(kTransforms) &&
      !config.section(key::kQuantization).equals(kTransforms, "{}"))
    config.unsupported(key::kQuantization, "its transforms");
  const auto named = config.find<std::string>(key::kActivation);
  if (named && (named == "swish" ? "silu" : *named) != family.hidden_act)
    config.unsupported(key::kActivation, "that activation");
}

std::optional<Pooler> find_pooler(const ModelFiles& files, const Config& config, const Family& family) {
  const std::optional<Pooler> named = family.pools == Family::Pools::never ? std::nullopt : read_pooling(files, config);
  const bool must = family.pools == Family::Pools::always || config.equals(key::kBidirectional, "true");
  return must && !named ? Pooler{} : named;
}

void finish_pooler(Builder& builder, const ModelFiles& files) {
  constexpr int kLongestByDefault = 8192;  // a text is one step, whose scratch memory grows with it
  constexpr int kLongest = 32768;
  if (builder.pooler->task == Abilities::Task::embedding) add_dense_head(builder);
  if (builder.pooler->task == Abilities::Task::reranking && !builder.pooler->head) add_yes_or_no_head(builder, files);
  builder.context =
      std::min({builder.context, builder.config.count(key::kSequenceLength, builder.context), kLongestByDefault});
  builder.most_context = std::min(builder.most_context, kLongest);
}

}  // namespace

void check_config(const ModelFiles& files) try {
  const Config config(files);
  refuse_unsupported(files, config, find_family(config));
} catch (const Error& error) {
  fail("{}: {}", files.path.string(), error.what());
}

Model build_model(const ModelFiles& files, const EngineOptions& options) try {
  Config config(files);
  const Family& family = find_family(config);
  config.assume(family.defaults);
  refuse_unsupported(files, config, family);
  WeightReader weights(files.tensors, config.gguf());
  Builder builder(config, weights, family.activation, options);
  builder.pooler = find_pooler(files, config, family);
  family.build(builder);
  if (builder.pooler) finish_pooler(builder, files);
  if (options.context > builder.most_context && !builder.pooler) {
    fail(
        "it was trained for {0} tokens, and answers badly past them; give --ctx {0} or less, or stretch it with "
        "--rope-scaling yarn --rope-scale FACTOR if its makers advise that",
        builder.most_context);
  }
  // One server's context is meant for all its models, and most encoders have a short one.
  if (builder.pooler && options.context > 0) builder.context = std::min(options.context, builder.most_context);
  Model model{std::string(family.gguf), builder.context, std::move(builder.graph), std::move(builder.pooler)};
  for (const auto* paths : {&files.modelfile.adapters, &options.adapters}) {
    for (const std::filesystem::path& path : *paths) {
      const auto scaled = options.adapter_scales.find(path);
      apply_adapter(path, scaled == options.adapter_scales.end() ? 1 : scaled->second, weights.adaptables(), model);
    }
  }
  model.graph = with_rotation(files, std::move(model.graph));
  return model;
} catch (const Error& error) {
  fail("{}: {}", files.path.string(), error.what());
}

std::optional<Predictor> build_predictor(const ModelFiles& files, const EngineOptions& options) {
  Config config(files);
  const Family& family = find_family(config);
  config.assume(family.defaults);
  if (family.predict == nullptr) return std::nullopt;
  WeightReader weights(files.tensors, config.gguf());
  Builder builder(config, weights, family.activation, options);
  std::optional<Predictor> predictor = family.predict(builder);
  if (!predictor) return predictor;
  predictor->input.embedding = unrotated(files, predictor->input.embedding);
  predictor->graph = with_rotation(files, std::move(predictor->graph));
  return predictor;
}

}  // namespace hone
