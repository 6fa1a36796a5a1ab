#pragma once

#include <string_view>

#include "format/model_files.h"

namespace hone {

// Throws if a GGUF has a key that may change the maths and that Hone does not know: computing without it would give
// wrong answers. `own_keys` are a family's, with spaces between them.
void refuse_unknown_keys(const ModelFiles& files, std::string_view architecture, std::string_view own_keys);

}  // namespace hone
