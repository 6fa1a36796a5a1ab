#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/reply_format.h"
#include "text/request_json.h"

// Pieces of grammars in llguidance's Lark syntax.
namespace hone::lark {

// A rule's one 64-bit argument records which members of an object have been written.
constexpr size_t kTrackedMembers = 63;

// Whitespace is bounded everywhere, or a model could fill its whole reply with it.
constexpr std::string_view kCommonRules = R"(
GAP: /[ \n]{1,2}/
SPACE: /[ \t\r\n]{1,40}/
colon: SPACE? ":" SPACE?
comma: SPACE? "," SPACE?
close: SPACE? "}"
)";

std::string marker(const Marker& marker);
// Text that lies side by side is one terminal, but for a gap at the start, which other markup may begin with too.
std::string markup(const Markup& markup);
// `schema` is an object with no leading space.
std::string json(std::string_view schema, bool strict, std::string_view more_keywords = "");
// The value of a keyword such as `minLength`, if it is a count.
std::optional<uint64_t> count(const Json& schema, std::string_view keyword);
// The strings that match a schema's `pattern`.
std::string pattern(std::string_view pattern);
// Of that item, between the schema's `minItems` and `maxItems`.
std::string array(const std::string& item, const Json& schema);
std::string any_of(std::span<const std::string> choices);

// The ways to write each member of an object. They come in any order, each once.
struct Members {
  std::vector<std::string> named;  // the required ones first
  size_t required = 0;
  std::string other;  // empty if no other name is allowed
};

// Collects definitions. Each function returns how to refer to what it has defined.
class Rules {
 public:
  std::string define(std::string name, std::string_view body);
  // The members end to end, and then `end`.
  std::string sequence(const std::string& name, const Members& members, const std::string& end);
  // The members between brackets, with commas.
  std::string object(const std::string& name, const Members& members, std::string_view brackets = "{}");

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  std::string text_;
};

}  // namespace hone::lark
