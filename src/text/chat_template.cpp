#include "text/chat_template.h"

#include <algorithm>
#include <array>

#include "format/json_file.h"
#include "format/model_files.h"
#include "format/shard.h"
#include "text/characters.h"
#include "text/family_template.h"
#include "text/go_template.h"
#include "text/template.h"

namespace hone {
namespace {

constexpr size_t kMaxTemplateBytes = kMiB;

void check_template_size(size_t bytes, std::string_view source) {
  if (bytes > kMaxTemplateBytes) fail("{} is past the limit of {} MiB", source, kMaxTemplateBytes / kMiB);
}

// The key "chat_template" of a JSON file holds one, or a list of them by name.
std::string template_in(const std::filesystem::path& file) try {
  if (!std::filesystem::exists(file)) return "";
  const nlohmann::json entry = read_json_object(file).value("chat_template", nlohmann::json());
  if (entry.is_string()) return entry;
  for (const nlohmann::json& named : entry) {
    if (named.at("name") == "default") return named.at("template");
  }
  return "";
} catch (const nlohmann::json::exception&) {
  fail("the chat_template in {} is neither a template nor a list of them", file.filename().string());
}

// Empty if it has none. A folder's files count in Transformers' order.
std::string own_template(const ModelFiles& files) {
  if (files.format == ModelFiles::Format::gguf) return files.metadata.value("tokenizer.chat_template", "");
  if (const auto path = files.path / "chat_template.jinja"; std::filesystem::exists(path)) {
    const File file(path);
    refuse_stand_in(file);
    check_template_size(file.size(), "chat_template.jinja");
    std::string text = file.read(0, file.size());
    check_chat_template(text, "chat_template.jinja");
    return text;
  }
  const std::string text = template_in(files.path / "chat_template.json");
  return text.empty() ? template_in(files.path / "tokenizer_config.json") : text;
}

bool is_family_renderer(std::string_view renderer) {
  constexpr std::array kRenderers{"qwen3-coder",     "qwen3.5", "qwen3.8",       "ornith", "glm-4.7", "deepseek3.1",
                                  "nemotron-3-nano", "lfm2",    "lfm2-thinking", "laguna", "glimmer"};
  return renderer.starts_with("gemma4") || std::ranges::count(kRenderers, renderer) > 0;
}

// `jinja` is what the model would have without the TEMPLATE.
std::string follow_go_template(std::string_view go_template, const std::string& jinja,
                               const TextSettings& settings) try {
  check_template_size(go_template.size(), "it");
  const bool same = !jinja.empty() && restates(go_template, jinja + settings.bos_token + settings.eos_token);
  return same ? jinja : jinja_from_go(go_template);
} catch (const Error& error) {
  fail("Hone cannot follow the TEMPLATE of this model's Modelfile, since {}", error.what());
}

}  // namespace

std::string find_chat_template(const ModelFiles& files, const TextSettings& settings) {
  const Modelfile& modelfile = files.modelfile;
  std::string jinja = own_template(files);
  if (jinja.empty() && !modelfile.renderer.empty() && !is_family_renderer(modelfile.renderer)) {
    fail("Hone does not have the RENDERER {} of this model's Modelfile", quote(modelfile.renderer));
  }
  if (jinja.empty()) jinja = family_template(files, *settings.tokenizer);
  // Ollama shows this one for a model that has none, and so it finds its way into Modelfiles.
  const bool has_go_template = !modelfile.go_template.empty() && trim(modelfile.go_template) != "{{ .Prompt }}";
  if (has_go_template && modelfile.renderer.empty()) jinja = follow_go_template(modelfile.go_template, jinja, settings);
  if (jinja.empty()) fail("this model has no chat template, nor the tokens of a chat format that Hone knows");
  return jinja;
}

void check_chat_template(std::string_view text, std::string_view source) {
  check_template_size(text.size(), source);
  if (contains(text, {"\0", 1}) || !is_utf8(text)) {
    fail("{} is not UTF-8 text (it may be UTF-16); save it as UTF-8", source);
  }
  std::ignore = Template(text);
}

}  // namespace hone
