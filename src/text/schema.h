#pragma once

#include <string>

#include "text/schema_document.h"

namespace hone {

// The work that one request's schemas may take together: a step is about one keyword read.
constexpr size_t kMaxSchemaSteps = 4'000'000;

// Throws InvalidRequest, naming `field`, unless the text is an object within the limits. Empty: one with no properties.
Json parse_schema(std::string_view text, const std::string& field);

// Rewrites a part of a document as a schema that stands alone, from which grammars are made. All that it allows, the
// original allows too, unless it is not `strict`: then what cannot be enforced is left out.
//
// - An object that lists its keys takes no others, unless the original says that it does.
// - A subschema is a lone `$ref` into the top's `$defs`, a lone `anyOf`, or has neither. Its `allOf` holds no subschema
//   of a member. The grammar library would merge such things by copying, at a cost that can double with each level.
//
// Throws Error, whose message follows "the schema".
std::string normal_form(const SchemaDocument& document, const Json& schema, bool strict, size_t& steps_left);

// The place among the `$defs` of what a lone `$ref` in normal form refers to.
size_t definition_number(const Json& reference);

}  // namespace hone
