#pragma once

#include <string>
#include <string_view>

#include "base/hash.h"

namespace hone {

// `text` with each #include "file" replaced, once, by that embedded kernel source of the folder "cpu" or "gpu".
std::string expand_includes(std::string_view text, std::string_view folder = "cpu");

// Of every embedded source of a folder.
Digest sources_digest(std::string_view folder = "cpu");

}  // namespace hone
