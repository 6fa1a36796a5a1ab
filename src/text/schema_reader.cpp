#include "text/schema_reader.h"

#include <algorithm>
#include <array>

#include "base/fail.h"

namespace hone {
namespace {

// The wider of two that overlap comes first.
constexpr std::pair<std::string_view, Types> kTypeNames[] = {
    {"null", json_type::kNull},       {"boolean", json_type::kBoolean}, {"number", json_type::kNumber},
    {"integer", json_type::kInteger}, {"string", json_type::kString},   {"array", json_type::kArray},
    {"object", json_type::kObject}};

constexpr std::array kPlainKeywords{
    "const",    "enum",     "nullable",      "minLength",        "maxLength",        "pattern",
    "format",   "minimum",  "maximum",       "exclusiveMinimum", "exclusiveMaximum", "multipleOf",
    "minItems", "maxItems", "minProperties", "maxProperties"};
constexpr std::array kStructureKeywords{
    "type", "required", "properties", "additionalProperties", "patternProperties", "items", "prefixItems"};
// No context-free grammar follows these.
constexpr std::array kBeyondGrammars{"not",
                                     "if",
                                     "contains",
                                     "uniqueItems",
                                     "propertyNames",
                                     "dependencies",
                                     "dependentRequired",
                                     "dependentSchemas",
                                     "unevaluatedItems",
                                     "unevaluatedProperties",
                                     "$dynamicRef",
                                     "$recursiveRef"};

bool is_among(std::string_view key, const auto& keywords) { return std::ranges::find(keywords, key) != keywords.end(); }

bool is_beyond_grammars(std::string_view key, const Json& value) {
  if (key == "uniqueItems") return value != false;
  if (key == "propertyNames") return value != Json{{"type", "string"}};  // Zod says so of every record
  return is_among(key, kBeyondGrammars);
}

}  // namespace

Types types_named(const Json& name) {
  const auto* found = std::ranges::find_if(kTypeNames, [&](const auto& known) {
    return name.is_string() && name.get_ref<const std::string&>() == known.first;
  });
  return found == std::end(kTypeNames) ? 0 : found->second;
}

Json type_names(Types types) {
  Json names = Json::array();
  for (const auto& [name, named] : kTypeNames) {
    if ((types & named) != named) continue;
    names.push_back(name);
    types &= ~named;
  }
  return names.size() == 1 ? names[0] : names;
}

bool is_plain_keyword(std::string_view key) { return is_among(key, kPlainKeywords); }

void SchemaReader::spend(size_t steps) {
  steps_left_ -= std::min(steps, steps_left_);
  if (steps_left_ == 0) fail("is too complex to be enforced");
}

void SchemaReader::cannot_enforce(std::string_view what) const {
  if (strict_) fail("uses {}, which cannot be enforced", what);
}

const Json* SchemaReader::typed(const Json& schema, std::string_view keyword, Json::value_t type) const {
  const Json* value = document_.find(schema, keyword);
  if (value == nullptr || value->type() == type) return value;
  cannot_enforce(fmt::format("{} that is no {}", keyword, Json(type).type_name()));
  return nullptr;
}

// References chain further than a stack reaches, so this does not recurse.
void SchemaReader::add(Conjunction& value, const Json& schema) {
  const auto leave_out = [&](std::string_view what) {
    cannot_enforce(what);
    value.relaxed = true;
  };
  // Parts keep the order in which their properties are written. `true` marks a schema that has been read.
  std::vector<std::pair<const Json*, bool>> pending{{&schema, false}};
  while (!pending.empty()) {
    const auto [node, is_part] = pending.back();
    pending.pop_back();
    if (is_part) value.parts.push_back(node);
    if (is_part || !value.seen.insert(node).second) continue;
    spend(1 + node->size());
    if (!node->is_object()) {
      value.impossible |= *node == false;
      if (!node->is_boolean()) leave_out("a subschema that is no object");
      continue;
    }
    const size_t first = pending.size();
    bool constrains = false;
    for (const auto& [key, content] : node->get_ref<const Json::object_t&>()) {
      constrains |= is_plain_keyword(key) || is_among(key, kStructureKeywords);
      if (is_beyond_grammars(key, content)) leave_out(key);
      if (key == "properties") pending.emplace_back(node, true);
      if (key == "allOf" && typed(*node, key, Json::value_t::array) != nullptr) {
        for (const Json& inner : content) pending.emplace_back(&inner, false);
      } else if ((key == "anyOf" || key == "oneOf") && typed(*node, key, Json::value_t::array) != nullptr) {
        value.choices.push_back({&content, key == "oneOf"});
      } else if (key == "$ref" && document_.target(*node) == nullptr) {
        leave_out("a $ref that leads out of it");
      } else if (key == "$ref") {
        pending.emplace_back(document_.target(*node), false);
        value.referred = true;
        const bool bare = !constrains && pending.size() == 1 && value.parts.empty() && value.choices.empty();
        if (bare && value.seen.contains(pending.back().first)) leave_out("a $ref that leads only to itself");
      }
    }
    if (constrains && !node->contains("properties")) pending.emplace_back(node, true);
    std::reverse(pending.begin() + static_cast<ptrdiff_t>(first), pending.end());
  }
}

std::vector<Conjunction> SchemaReader::branches(const Conjunction& value) {
  std::vector<Conjunction> ways;
  for (const Json& branch : *value.choices.front().branches) {
    spend(value.seen.size());
    Conjunction& way = ways.emplace_back(value);
    way.choices.erase(way.choices.begin());
    way.referred = false;
    add(way, branch);
  }
  return ways;
}

Conjunction SchemaReader::property(const Conjunction& object, std::string_view name) {
  Conjunction value;
  spend(object.parts.size());
  for (const Json* part : object.parts) {
    const Json* listed = typed(*part, "properties", Json::value_t::object);
    const Json* schema = listed != nullptr ? document_.find(*listed, name) : nullptr;
    if (schema == nullptr) schema = document_.find(*part, "additionalProperties");
    if (schema != nullptr) add(value, *schema);
  }
  return value;
}

// Before 2020, `items` was the list, and `additionalItems` for the rest.
const Json* SchemaReader::item_list(const Json& schema) const {
  const Json* items = document_.find(schema, "items");
  return items != nullptr && items->is_array() ? items : typed(schema, "prefixItems", Json::value_t::array);
}

Conjunction SchemaReader::item(const Conjunction& array, size_t index) {
  Conjunction value;
  spend(array.parts.size());
  for (const Json* part : array.parts) {
    const Json* list = item_list(*part);
    const Json* schema = document_.find(*part, "items");
    if (schema != nullptr && schema == list) schema = document_.find(*part, "additionalItems");
    if (list != nullptr && index < list->size()) schema = &(*list)[index];
    if (schema != nullptr) add(value, *schema);
  }
  return value;
}

size_t SchemaReader::listed_items(const Conjunction& array) {
  size_t longest = 0;
  for (const Json* part : array.parts) {
    if (const Json* list = item_list(*part)) longest = std::max(longest, list->size());
  }
  return longest;
}

std::vector<const Json*> SchemaReader::all(const Conjunction& value, std::string_view keyword) {
  std::vector<const Json*> found;
  for (const Json* part : value.parts) {
    if (const Json* content = document_.find(*part, keyword)) found.push_back(content);
  }
  if (value.parts.size() > 1) spend(value.parts.size());
  return found;
}

std::vector<std::string_view> SchemaReader::required(const Conjunction& object) {
  std::vector<std::string_view> names;
  for (const Json* list : all(object, "required")) {
    spend(list->size());
    if (!list->is_array() || !std::ranges::all_of(*list, &Json::is_string)) {
      cannot_enforce("required that is no array of strings");
      continue;
    }
    for (const Json& name : *list) names.emplace_back(name.get_ref<const std::string&>());
  }
  return names;
}

Types SchemaReader::types(const Conjunction& value) {
  Types common = value.impossible ? 0 : json_type::kAny;
  for (const Json* type : all(value, "type")) {
    spend(type->size());
    Types named = 0;
    for (const Json& name : *type) {  // a string is its own one item
      if (types_named(name) == 0) cannot_enforce("an unknown type");
      named |= types_named(name);
    }
    if (named != 0) common &= named;
  }
  if (const std::vector<const Json*> values = literals(value); !values.empty()) {
    Types written = 0;
    for (const Json* literal : values) written |= types_named(literal->type_name());
    common &= written;
  }
  return common;
}

std::vector<const Json*> SchemaReader::literals(const Conjunction& value) {
  std::vector<const Json*> found = all(value, "const");
  if (!found.empty()) return {found.front()};
  for (const Json* list : all(value, "enum")) {
    if (!found.empty() || !list->is_array()) continue;
    for (const Json& literal : *list) found.push_back(&literal);
  }
  spend(found.size());
  return found;
}

bool SchemaReader::disjoint(const Conjunction& one, const Conjunction& other, int depth) {
  constexpr int kMaxDepth = 6;
  spend(1);
  if (depth > kMaxDepth) return false;
  if (!one.choices.empty()) {
    return std::ranges::all_of(branches(one), [&](const Conjunction& way) { return disjoint(other, way, depth + 1); });
  }
  if (!other.choices.empty()) return disjoint(other, one, depth);
  const Types common = types(one) & types(other);
  if (common == 0) return true;

  const std::vector<const Json*> ours = literals(one);
  const std::vector<const Json*> theirs = literals(other);
  if (!ours.empty() && !theirs.empty()) {
    spend(ours.size() * theirs.size());
    // Objects with their keys in another order would compare unequal.
    const auto may_equal = [](const Json* a, const Json* b) { return a->is_structured() || *a == *b; };
    return std::ranges::find_first_of(ours, theirs, may_equal) == ours.end();
  }

  // Objects are told apart by a key that one of them requires.
  if (common != json_type::kObject || !all(one, "patternProperties").empty() ||
      !all(other, "patternProperties").empty()) {
    return false;
  }
  const auto tells_apart = [&](std::string_view name) {
    return disjoint(property(one, name), property(other, name), depth + 1);
  };
  return std::ranges::any_of(required(one), tells_apart) || std::ranges::any_of(required(other), tells_apart);
}

}  // namespace hone
