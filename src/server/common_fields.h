// The parts of a request that the protocols spell alike.
#pragma once

#include "hone/request.h"
#include "server/json.h"
#include "server/protocols.h"

namespace hone {

constexpr int kMaxTopLogprobs = 20;

// Sets the sampling options, `ignore_eos` and the limits of the exchange's request. What is left out stays unset.
void read_generation(const Field& fields, Exchange& exchange);

// Appends `more`, on a new line unless white space already parts the two.
void append_text(std::string& text, std::string_view more);
// The same, but an image parts them too.
void append_text(Message& message, std::string_view more);
// Text or an attachment.
void append_part(Message& message, const Field& part);

// "system", "developer", "user", "assistant" or "tool".
Role read_role(const Field& role);
// A string or an array of parts, without Claude Code's billing line if it is a system message.
Message read_content(Role role, const Field& content);

// From the object that holds `name`, `description` and `strict`.
Tool read_tool(const Field& tool, const Field& schema);
// As sent, broken or not.
std::string read_arguments(const Field& arguments);
// As Chat Completions and Ollama spell one.
Message read_chat_message(const Field& field);

// OpenAI's "auto", "none" or "required", or an object that names a tool.
ToolChoice read_tool_choice(const Field& body);

// Gives the template `reasoning_effort`, unless the request has set that variable itself.
void pass_effort(const Field& effort, Conversation& conversation);
// OpenAI's effort, and the extension `chat_template_kwargs`.
void read_reasoning(const Field& body, const Field& effort, Conversation& conversation);

}  // namespace hone
