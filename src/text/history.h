#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "hone/request.h"
#include "text/request_json.h"

namespace hone {

// What a chat template can render.
struct TemplateAbilities {
  bool system = true;
  bool late_system = true;     // a system message after the first, where it stands
  bool any_opening = true;     // a history that does not begin with the user
  bool repeated_roles = true;  // two messages of one role in a row
  bool tools = true;           // the list of them
  bool calls = true;           // or else the dialect writes them into the content
  bool results = true;         // messages from a tool
  bool long_ids = true;        // of calls
  bool in_words = false;       // no dialect is known, so calls and results become plain text
  bool parallel_calls = true;
  bool stray_results = true;     // a tool's result that follows no call
  bool typed_defaults = true;    // a default that is not a string, beside an enum
  bool remarks = true;           // a message's text, before its calls
  bool reasoned_remarks = true;  // the same, when it also has reasoning
  bool parts = true;             // content that is a list of texts and images
  bool result_parts = true;      // the same, from a tool
  bool only_parts = false;       // and no plain text
};

// Rewrites a history into one that the template accepts, losing no text. A longer history keeps the result's start.
// Where the template lists no tools, the system text does, with the example.
std::vector<Message> adapt_history(std::span<const Message> messages, std::span<const Tool> tools,
                                   const TemplateAbilities& abilities, std::string_view example_call);

// Mistral's templates take only ids of nine letters and digits. These are the id's last.
std::string short_id(std::string_view id);

// As Transformers gives them to a template.
Json template_messages(std::span<const Message> messages, const std::string& reasoning_field);
Json template_tools(std::span<const Tool> tools, const TemplateAbilities& abilities = {});

}  // namespace hone
