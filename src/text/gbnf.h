#pragma once

#include <string>
#include <string_view>

#include "text/tokenizer.h"

namespace hone {

// Translates llama.cpp's grammar notation into Lark rules, of which `answer` is the root. Throws InvalidRequest, with
// the line of the fault.
std::string lark_from_gbnf(std::string_view gbnf, const Tokenizer& tokenizer);

}  // namespace hone
