#include "text/family_template.h"

#include <algorithm>
#include <map>

#include "format/model_files.h"
#include "format/names.h"
#include "text/characters.h"

namespace hone {
namespace {

// A file of text/templates/, after the assignment that chooses one of its variants.
std::string embedded(std::string_view name, std::string_view assignment = "") {
  static const std::map<std::string_view, std::string_view> kTemplates{
#include "family_templates.inc"
  };
  return (assignment.empty() ? "" : "{% set " + std::string(assignment) + " %}") + std::string(kTemplates.at(name));
}

std::string lower_case_value(const nlohmann::json& metadata, const char* key) {
  const auto found = metadata.find(key);
  return found != metadata.end() && found->is_string() ? lower_case(found->get<std::string>()) : "";
}

// Only E2B and E4B have embeddings for each layer.
bool is_small_gemma4(const ModelFiles& files) {
  return std::ranges::any_of(files.tensors, [](const auto& tensor) {
    return contains(tensor.first, "per_layer_token_embd") || contains(tensor.first, "embed_tokens_per_layer");
  });
}

// Every generation of Qwen, and many fine-tunes of other models, mark turns as ChatML does.
std::string chatml_template(const ModelFiles& files, std::string_view architecture, const Tokenizer& tokenizer) {
  const std::string& renderer = files.modelfile.renderer;
  const std::string name = lower_case_value(files.metadata, "general.name") + ' ' + lower_case(files.name);
  if (architecture.starts_with("qwen35") || architecture.starts_with("qwen3_5")) {
    const bool later =
        renderer == "qwen3.8" || renderer == "ornith" || contains(name, "qwen3.6") || contains(name, "qwen3.8");
    return embedded("qwen35", later ? "remembers = true" : "");
  }
  if (architecture.starts_with("qwen3")) {
    if (renderer == "qwen3-coder" || contains(name, "coder")) return embedded("qwen3_coder");
    return embedded("qwen_json", R"(thought = ['<think>\n', '\n</think>\n\n'])");
  }
  if (architecture == "qwen2" && tokenizer.find("<tool_call>")) {
    return embedded("qwen_json",
                    "default_system = 'You are Qwen, created by Alibaba Cloud. You are a helpful assistant.'");
  }
  return embedded("chatml");
}

}  // namespace

std::string named_template(std::string_view name) {
  constexpr std::pair<std::string_view, std::string_view> kNames[] = {
      {"chatml", "chatml"},   {"deepseek3", "deepseek"}, {"gemma", "gemma3"},
      {"gpt-oss", "gpt_oss"}, {"llama3", "llama3"},      {"mistral-v7-tekken", "mistral"}};
  for (const auto& [known, file] : kNames) {
    if (lower_case(name) == known) return embedded(file);
  }
  return "";
}

std::string family_template(const ModelFiles& files, const Tokenizer& tokenizer) {
  const bool gguf = files.format == ModelFiles::Format::gguf;
  const std::string architecture = lower_case_value(files.metadata, gguf ? "general.architecture" : "model_type");
  const auto is = [&](std::string_view family, std::initializer_list<std::string_view> markers) {
    return architecture.starts_with(family) &&
           std::ranges::all_of(markers, [&](auto marker) { return tokenizer.find(marker).has_value(); });
  };
  if (is("gemma3", {"<start_of_turn>", "<end_of_turn>"})) return embedded("gemma3");
  if (is("gemma4", {"<|turn>", "<turn|>"})) {
    return embedded("gemma4", is_small_gemma4(files) ? "" : "empty_thought = true");
  }
  if (is("gpt", {"<|start|>", "<|channel|>", "<|message|>", "<|end|>"})) return embedded("gpt_oss");
  if (is("llama", {"<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"})) return embedded("llama3");
  if (is("", {"[gMASK]", "<sop>", "<|observation|>"})) return embedded("glm");
  if (is("deepseek", {"<｜User｜>", "<｜Assistant｜>"})) return embedded("deepseek");
  if (is("laguna", {"</assistant>"})) return embedded("laguna");
  if (is("muse", {"<|start|>", "<|message|>", "<|eom|>", "<|eot|>"})) return embedded("muse");
  if (is("lfm2", {"<|im_start|>", "<|im_end|>"})) return embedded("lfm");
  if (is("nemotron_h", {"<|im_start|>", "<|im_end|>"})) return embedded("nemotron");
  if (is("", {"<|im_start|>", "<|im_end|>"})) return chatml_template(files, architecture, tokenizer);
  // Last, since others have built on its vocabulary.
  if (is("", {"[INST]", "[SYSTEM_PROMPT]", "[ARGS]"})) return embedded("mistral");
  return "";
}

}  // namespace hone
