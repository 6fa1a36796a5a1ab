#pragma once

#include <string>

#include "text/tokenizer.h"

namespace hone {

struct ModelFiles;

// For a model that has no chat template: its family's, if it has the tokens that mark that family's turns. Else empty.
std::string family_template(const ModelFiles& files, const Tokenizer& tokenizer);

// The template that llama.cpp knows by this name. Empty if Hone has no such.
std::string named_template(std::string_view name);

}  // namespace hone
