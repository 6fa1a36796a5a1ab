#pragma once

#include <string>

#include "text/tokenizer.h"

namespace hone {

struct ModelFiles;

// For a model that has no chat template: its family's, if it has the tokens that mark that family's turns. Else empty.
std::string family_template(const ModelFiles& files, const Tokenizer& tokenizer);

}  // namespace hone
