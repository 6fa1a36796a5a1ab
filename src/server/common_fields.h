// The parts of a request that the protocols spell alike.
#pragma once

#include "hone/request.h"
#include "server/json.h"
#include "server/protocols.h"

namespace hone {

constexpr int kMaxTopLogprobs = 20;
constexpr std::string_view kImageNote = "[An image was here. This model cannot see images.]";

// Sets the sampling options, `ignore_eos` and the limits of the exchange's request. What is left out stays unset.
void read_generation(const Field& fields, Exchange& exchange);

// Refuses an image, a sound or a file in the last user message: the model would invent what it holds. A tool's result
// passes, and so does the user message right after one, where agents put the images that tools return.
void refuse_new_attachments(const Field& messages);
// The same for Ollama's list.
void refuse_images(const Field& images);

// A string, or an array of parts. What is not text becomes a short note.
std::string read_content(const Field& content);
std::string read_part(const Field& part);
// Appends `more`, on a new line unless white space already parts the two.
void append_text(std::string& text, std::string_view more);

// "system", "developer", "user", "assistant" or "tool".
Role read_role(const Field& role);
// A message's content, without Claude Code's billing line if it is a system message.
Message text_message(Role role, const Field& content);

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
