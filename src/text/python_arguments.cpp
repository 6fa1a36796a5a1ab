#include "text/python_arguments.h"

#include <nlohmann/json.hpp>
#include <utility>

namespace hone {

std::string PythonArguments::read(std::string_view character) {
  if (!escape_.empty() || (in_string() && character == "\\")) return read_escaped(character);
  if (in_string()) return character[0] == quote_ ? arguments_.read_quote() : arguments_.read(character);
  if (character == "'" || character == "\"") {
    quote_ = character[0];
    return arguments_.read_quote();
  }
  return arguments_.read(character == "=" ? ":" : character == ")" ? "}" : character);
}

// Python's escapes are JSON's, and that of the single quote. One that it does not know stays as it is.
std::string PythonArguments::read_escaped(std::string_view character) {
  escape_ += character;
  const bool surrogate = escape_.size() >= 4 && std::tolower(escape_[2]) == 'd' &&
                         std::string_view("89abAB").find(escape_[3]) != std::string_view::npos;
  if (escape_.size() < (escape_.starts_with("\\u") ? (surrogate ? 12 : 6) : 2)) return {};
  const std::string escape = std::exchange(escape_, {});
  if (escape == "\\'") return arguments_.read("'");
  const auto parsed = nlohmann::json::parse('"' + escape + '"', nullptr, /*allow_exceptions=*/false);
  return arguments_.read(parsed.is_string() && escape != "\\/" ? parsed.get<std::string>() : escape);
}

}  // namespace hone
