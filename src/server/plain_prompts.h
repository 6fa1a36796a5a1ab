#pragma once

#include <string>
#include <variant>
#include <vector>

#include "server/protocols.h"

namespace hone {

using PlainPrompt = std::variant<std::string, std::vector<Token>>;

// One prompt or a list of them, as llama-server takes them: each is a text, an object that holds one, or a list of
// token ids and texts. Only a list that has both needs the model, whose task is `task`.
std::vector<PlainPrompt> read_plain_prompts(const RouteCall& call, const Field& field, Abilities::Task task);

// Gives the exchange the body's `prompt`.
void read_prompts(const RouteCall& call, Exchange& exchange);

}  // namespace hone
