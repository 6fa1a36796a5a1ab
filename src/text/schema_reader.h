#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "text/schema_document.h"
#include "text/signature.h"

namespace hone {

// The subschemas that one value must satisfy together, with every `$ref` and `allOf` followed.
struct Conjunction {
  struct Choice {
    const Json* branches;
    bool exclusive;  // oneOf, not anyOf
    auto operator<=>(const Choice&) const = default;
  };

  std::vector<const Json*> parts;  // each for its own keywords
  std::vector<Choice> choices;     // still to be made
  std::set<const Json*> seen;
  bool impossible = false;
  bool referred = false;  // a `$ref` led to some of it
  bool relaxed = false;   // something was left out
};

// From and to the value of `type`. The first gives 0 for what is no type's name.
Types types_named(const Json& name);
Json type_names(Types types);

// The keywords that constrain a value without holding a subschema, but for `type` and `required`.
bool is_plain_keyword(std::string_view key);

// Answers what a schema asks of a value and of its members. Throws Error, whose message follows "the schema", once
// `steps_left` runs out. What no grammar can enforce it leaves out, or if `strict` refuses in the same way.
class SchemaReader {
 public:
  SchemaReader(const SchemaDocument& document, bool strict, size_t& steps_left)
      : document_(document), strict_(strict), steps_left_(steps_left) {}

  void add(Conjunction& value, const Json& schema);
  // The value once for each way to make its first choice.
  std::vector<Conjunction> branches(const Conjunction& value);
  Conjunction property(const Conjunction& object, std::string_view name);
  // At that index, or with the largest index, after all that have a schema of their own.
  Conjunction item(const Conjunction& array, size_t index);
  size_t listed_items(const Conjunction& array);

  // The value of a keyword in each part that has it.
  std::vector<const Json*> all(const Conjunction& value, std::string_view keyword);
  std::vector<std::string_view> required(const Conjunction& object);
  Types types(const Conjunction& value);
  // True only if no value can satisfy both.
  bool disjoint(const Conjunction& one, const Conjunction& other, int depth = 0);

  void spend(size_t steps);
  void cannot_enforce(std::string_view what) const;

 private:
  // Null, too, if the keyword holds something of another type.
  const Json* typed(const Json& schema, std::string_view keyword, Json::value_t type) const;
  const Json* item_list(const Json& schema) const;
  // Those of its first `const` or `enum`. Empty if it has none.
  std::vector<const Json*> literals(const Conjunction& value);

  const SchemaDocument& document_;
  bool strict_;
  size_t& steps_left_;
};

}  // namespace hone
