#pragma once

#include <optional>
#include <string>

#include "hone/request.h"

namespace hone {

// What flags and settings say of every reply of a model. A request's own word comes first.
struct RequestDefaults {
  // Where a reply over HTTP has its reasoning: in a field of its own, or within the text, in <think> tags.
  enum class ReasoningPlace { own_field, text, text_if_streamed };

  Request request;            // its prompt is unused
  Conversation conversation;  // its messages are unused
  std::string system;
  ReasoningPlace reasoning_place = ReasoningPlace::own_field;

  void apply(Request& to) const;
};

// By the words of llama-server's --reasoning-format.
std::optional<RequestDefaults::ReasoningPlace> reasoning_place_named(std::string_view format);

}  // namespace hone
