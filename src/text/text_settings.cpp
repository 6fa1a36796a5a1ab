#include "text/text_settings.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "format/json_file.h"
#include "format/model_files.h"
#include "text/chat_template.h"
#include "text/sampling_options.h"

namespace hone {
namespace {

using nlohmann::json;

// Files often name only one of the tokens with which their model ends a turn.
constexpr std::array kEndsOfTurn{"<|im_end|>",
                                 "<|endoftext|>",
                                 "<|eot_id|>",
                                 "<|eom_id|>",
                                 "<|end|>",
                                 "<|end_of_text|>",
                                 "<end_of_turn>",
                                 "<eos>",
                                 "<turn|>",
                                 "<|tool_response>",
                                 "<|return|>",
                                 "<|call|>",
                                 "<end_of_utterance>",
                                 "<|eot|>",
                                 "</assistant>",
                                 "[e~[",
                                 "<|observation|>"};

json value_at(const json& object, const std::string& key) { return object.value(key, json()); }

// A value that is missing, or makes no sense, gives way to Hone's own.
template <class T>
std::optional<T> number_in(const json& value, double lowest, double highest) {
  return value.is_number() && value >= lowest && value <= highest ? std::optional(value.get<T>()) : std::nullopt;
}

Sampling sampling_defaults(const json& temperature, const json& top_k, const json& top_p, const json& min_p,
                           const json& repetition_penalty, const json& repeat_last_n = {}) {
  return with_defaults({.temperature = number_in<float>(temperature, 0, 100),
                        .top_k = number_in<int>(top_k, -1, 1e9),
                        .top_p = number_in<float>(top_p, 1e-6, 1),
                        .min_p = number_in<float>(min_p, 0, 1),
                        .repetition_penalty = number_in<float>(repetition_penalty, 1e-3, 100),
                        .repeat_last_n = number_in<int>(repeat_last_n, -1, 1e9)},
                       usual_sampling());
}

// `listed` is null, one token or a list.
void add_tokens(const json& listed, const Tokenizer& tokenizer, std::vector<Token>& tokens) {
  for (const json& token : listed) {
    if (token >= 0 && token < tokenizer.size()) tokens.push_back(token);
  }
}

TextSettings from_gguf(const json& metadata) {
  TextSettings settings{.tokenizer = std::make_shared<Tokenizer>(vocabulary_from_gguf(metadata))};
  settings.bos_token = settings.tokenizer->bytes(metadata.value("tokenizer.ggml.bos_token_id", -1));
  settings.eos_token = settings.tokenizer->bytes(metadata.value("tokenizer.ggml.eos_token_id", -1));
  for (const std::string name : {"eos_token_id", "eos_token_ids", "eot_token_id", "eom_token_id"}) {
    add_tokens(value_at(metadata, "tokenizer.ggml." + name), *settings.tokenizer, settings.stop_tokens);
  }
  add_tokens(value_at(metadata, "tokenizer.ggml.suppress_tokens"), *settings.tokenizer, settings.suppressed_tokens);
  const auto sampling = [&](const std::string& name) { return value_at(metadata, "general.sampling." + name); };
  settings.sampling = sampling_defaults(sampling("temp"), sampling("top_k"), sampling("top_p"), sampling("min_p"),
                                        sampling("penalty_repeat"), sampling("penalty_last_n"));
  return settings;
}

json read_if_present(const std::filesystem::path& path) {
  return std::filesystem::exists(path) ? read_json_object(path) : json::object();
}

// A string, or an object that holds one.
std::string spelling(const json& token) {
  if (token.is_object()) return token.value("content", "");
  return token.is_string() ? token.get<std::string>() : "";
}

TextSettings from_folder(const std::filesystem::path& folder, const json& model_config) {
  const auto file = folder / "tokenizer.json";
  if (!std::filesystem::exists(file)) fail("it has no tokenizer.json; copy that file from the model's repository");
  Vocabulary vocabulary = vocabulary_from_json(
      read_json_object(file), read_if_present(folder / "sentence_bert_config.json").value("do_lower_case", false));

  const json config = read_if_present(folder / "tokenizer_config.json");
  TextSettings settings{.bos_token = spelling(value_at(config, "bos_token")),
                        .eos_token = spelling(value_at(config, "eos_token"))};
  if (!vocabulary.start && !settings.bos_token.empty() && value_at(config, "add_bos_token") == true) {
    const auto bos = std::ranges::find(vocabulary.spellings, settings.bos_token);
    if (bos != vocabulary.spellings.end()) vocabulary.start = static_cast<Token>(bos - vocabulary.spellings.begin());
  }
  settings.tokenizer = std::make_shared<Tokenizer>(std::move(vocabulary));
  if (const auto token = settings.tokenizer->find(settings.eos_token)) settings.stop_tokens.push_back(*token);

  const json generation = read_if_present(folder / "generation_config.json");
  add_tokens(generation.value("eos_token_id", value_at(model_config, "eos_token_id")), *settings.tokenizer,
             settings.stop_tokens);
  add_tokens(value_at(generation, "suppress_tokens"), *settings.tokenizer, settings.suppressed_tokens);
  const json temperature = value_at(generation, "do_sample") == false ? json(0) : value_at(generation, "temperature");
  settings.sampling = sampling_defaults(temperature, value_at(generation, "top_k"), value_at(generation, "top_p"),
                                        value_at(generation, "min_p"), value_at(generation, "repetition_penalty"));
  return settings;
}

void apply_modelfile(const Modelfile& modelfile, TextSettings& settings) {
  settings.sampling = with_defaults(modelfile.sampling, settings.sampling);
  settings.max_tokens = modelfile.max_tokens;
  settings.stop = modelfile.stop;
  settings.system = modelfile.system;
  settings.messages = modelfile.messages;
}

TextSettings read_files_settings(const ModelFiles& files, std::string_view chat_template) try {
  TextSettings settings =
      files.format == ModelFiles::Format::gguf ? from_gguf(files.metadata) : from_folder(files.path, files.metadata);
  for (const char* end : kEndsOfTurn) {
    if (const auto token = settings.tokenizer->find(end)) settings.stop_tokens.push_back(*token);
  }
  // Where a reply is a series of messages, these tokens end only one of them.
  if (settings.tokenizer->find("<|return|>")) std::erase(settings.stop_tokens, settings.tokenizer->find("<|end|>"));
  if (settings.tokenizer->find("<|message|>")) std::erase(settings.stop_tokens, settings.tokenizer->find("<|eom|>"));
  std::ranges::sort(settings.stop_tokens);
  settings.stop_tokens.erase(std::ranges::unique(settings.stop_tokens).begin(), settings.stop_tokens.end());
  apply_modelfile(files.modelfile, settings);
  settings.infill = find_infill_tokens(files.metadata, *settings.tokenizer);
  try {
    settings.chat_template = chat_template.empty() ? find_chat_template(files, settings) : chat_template;
  } catch (const Error& error) {
    settings.chat_error = error.what();  // it spoils only conversations
  }
  return settings;
} catch (const json::exception& error) {
  fail("{}: its tokenizer is damaged ({}); download the model again", files.path.string(), error.what());
} catch (const Error& error) {
  fail("{}: {}", files.path.string(), error.what());
}

}  // namespace

TextSettings read_text_settings(const ModelFiles& files, std::string_view chat_template) {
  if (!chat_template.empty()) check_chat_template(chat_template, "the chat template that was given");
  return read_files_settings(files, chat_template);
}

}  // namespace hone
