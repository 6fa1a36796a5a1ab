#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace hone {

std::string to_base64(std::string_view bytes);
// Takes the URL's alphabet too, line breaks, and no padding. Nothing for any other character.
std::optional<std::string> from_base64(std::string_view text);

}  // namespace hone
