// Shows the text layer to the Python tests: text_probe [MODEL]. Each line of input is a JSON question, and gets a line.
#include <iostream>

#include "format/model_files.h"
#include "text/chat.h"
#include "text/request_json.h"
#include "text/template.h"

namespace hone {
namespace {

Conversation conversation_of(const Json& chat) {
  const std::map<std::string, Role> roles{
      {"system", Role::system}, {"user", Role::user}, {"assistant", Role::assistant}, {"tool", Role::tool}};
  Conversation conversation{.template_arguments = to_text(chat.value("arguments", Json::object()))};
  for (const Json& entry : chat.at("messages")) {
    Message message{.role = roles.at(entry.at("role")),
                    .content = entry.at("content"),
                    .reasoning = entry.value("reasoning_content", ""),
                    .tool_call_id = entry.value("tool_call_id", "")};
    for (const Json& call : entry.value("tool_calls", Json())) {
      message.tool_calls.push_back({call["id"], call["function"]["name"], to_text(call["function"]["arguments"])});
    }
    conversation.messages.push_back(message);
  }
  for (const Json& tool : chat.value("tools", Json())) {
    const Json& function = tool["function"];
    conversation.tools.push_back({function["name"], function["description"], to_text(function["parameters"])});
  }
  return conversation;
}

Json answer(const Json& question, TextSettings settings) {
  if (question.contains("variables")) {
    return Template(question["template"].get<std::string>()).render(to_text(question["variables"]));
  }
  const Tokenizer& tokenizer = *settings.tokenizer;
  if (question.contains("encode")) return tokenizer.encode(question["encode"].get<std::string>());
  if (question.contains("decode")) return tokenizer.decode(question["decode"].get<std::vector<Token>>());
  if (question.contains("messages")) {
    settings.chat_template = question.value("template", settings.chat_template);
    const Chat chat(settings);
    const std::vector<Token> tokens = chat.prompt(conversation_of(question)).tokens;
    const ReplyFormat& format = chat.reply_format();
    const std::vector<std::string> syntaxes{"xml", format.arguments_key, "delimited", "addressed", "named", "python"};
    return {{"tokens", tokens},
            {"text", tokenizer.decode(tokens)},
            {"calls", syntaxes.at(static_cast<size_t>(format.syntax))},
            {"reasons", !format.phrases.open_reasoning.empty()}};
  }
  return {{"start", tokenizer.start_token().value_or(-1)},
          {"pads", tokenizer.pads_first_word()},
          {"stops", settings.stop_tokens},
          {"temperature", settings.sampling.temperature.value_or(-1)},
          {"top_k", settings.sampling.top_k.value_or(-1)}};
}

}  // namespace
}  // namespace hone

int main(int argc, char** argv) try {
  const auto settings = argc > 1 ? hone::read_text_settings(hone::open_model_files(argv[1])) : hone::TextSettings();
  for (std::string line; std::getline(std::cin, line);) {
    try {
      std::cout << hone::to_text(hone::answer(hone::Json::parse(line), settings)) << '\n';
    } catch (const hone::Error& error) {
      std::cout << hone::to_text({{"error", error.what()}}) << '\n';
    }
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
