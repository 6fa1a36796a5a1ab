#include "models/model.h"

#include <utility>

#include "base/fail.h"
#include "models/families/families.h"
#include "models/known_keys.h"

namespace hone {
namespace {

constexpr std::string_view kHadamardManifest = "hadamard_packing.json";

const Family& find_family(const Config& config) {
  std::string known;
  for (const Family& family : kFamilies) {
    const std::string name(config.gguf() ? family.gguf : family.hf);
    if (config.architecture() == name || config.architecture() == name + "_text") return family;
    if (!known.ends_with(name)) known += (known.empty() ? "" : ", ") + name;
  }
  fail("Hone does not know the family {}; choose a model of one of these: {}", excerpt(config.architecture()), known);
}

void refuse_unsupported(const ModelFiles& files, const Config& config, const Family& family) {
  if (config.gguf()) refuse_unknown_keys(files, config.architecture());
  if (std::error_code error; !config.gguf() && std::filesystem::exists(files.path / kHadamardManifest, error)) {
    fail("{} says that its weights are rotated, which Hone does not support; choose another copy of the model",
         kHadamardManifest);
  }
  if (config.equals(key::kCausal, "false")) config.unsupported(key::kCausal, "attention to later tokens");
  if (config.equals(key::kBidirectional, "true") || config.equals(key::kBidirectional, R"("all")")) {
    config.unsupported(key::kBidirectional, "attention to later tokens");
  }
  const auto method = config.section(key::kQuantization).find<std::string>(key::kQuantizationMethod);
  if (config.has(key::kQuantization) && method != "mxfp4") {
    config.unsupported(key::kQuantization, "quantised safetensors other than MXFP4, only GGUF");
  }
  const auto named = config.find<std::string>(key::kActivation);
  if (named && (named == "swish" ? "silu" : *named) != family.hidden_act)
    config.unsupported(key::kActivation, "that activation");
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
  Builder builder(config, weights, family.activation, options.rope);
  family.build(builder);
  if (options.context > builder.most_context) {
    fail(
        "it was trained for {0} tokens, and answers badly past them; give --ctx {0} or less, or stretch it with "
        "--rope-scaling yarn --rope-scale FACTOR if its makers advise that",
        builder.most_context);
  }
  return {std::string(family.gguf), builder.context, std::move(builder.graph)};
} catch (const Error& error) {
  fail("{}: {}", files.path.string(), error.what());
}

std::optional<Predictor> build_predictor(const ModelFiles& files, const EngineOptions& options) {
  const Config config(files);
  const Family& family = find_family(config);
  if (family.predict == nullptr) return std::nullopt;
  WeightReader weights(files.tensors, config.gguf());
  Builder builder(config, weights, family.activation, options.rope);
  return family.predict(builder);
}

}  // namespace hone
