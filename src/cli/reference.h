// What the verbs declare, written out for shells and for man.
#pragma once

#include <span>
#include <string>

#include "cli/verb.h"

namespace hone {

std::string bash_completions(std::span<const VerbEntry> verbs);
std::string zsh_completions(std::span<const VerbEntry> verbs);
std::string fish_completions(std::span<const VerbEntry> verbs);
std::string manual_page(std::span<const VerbEntry> verbs);

}  // namespace hone
