#include "text/schema.h"

#include <algorithm>
#include <deque>
#include <map>
#include <unordered_set>

#include "base/fail.h"
#include "base/numbers.h"
#include "text/schema_reader.h"

namespace hone {
namespace {

constexpr size_t kMaxSchemaBytes = 256 * kKiB;
constexpr size_t kMaxSubschemas = 20'000;  // the grammar library may recurse once for each
constexpr size_t kMaxKeyPatterns = 32;     // it compares them in pairs
constexpr int kMaxInlineDepth = 8;
constexpr size_t kBytesInAStep = 4;
constexpr std::string_view kDefinitions = "#/$defs/";

// The library's own insertion searches the object first.
void append_member(Json& object, std::string key, Json value) {
  object.get_ref<Json::object_t&>().emplace_back(std::move(key), std::move(value));
}

bool may_nest(const Json& schema) {
  if (!schema.is_object() || schema.empty()) return false;
  const Json type = schema.value("type", Json("object"));
  return std::ranges::any_of(type, [](const Json& name) { return name == "object" || name == "array"; });
}

class Normalizer {
 public:
  Normalizer(const SchemaDocument& document, bool strict, size_t& steps_left)
      : reader_(document, strict, steps_left), strict_(strict) {}

  Json run(const Json& schema) {
    Json top = write(of(schema), 0);
    if (top == false) fail("allows no value");
    Json definitions = Json::object();
    for (; !pending_.empty(); pending_.pop_front()) {
      append_member(definitions, std::to_string(definitions.size()), write(pending_.front(), 0));
    }
    if (!definitions.empty()) top["$defs"] = std::move(definitions);
    return top;
  }

 private:
  Conjunction of(const Json& schema) {
    Conjunction value;
    reader_.add(value, schema);
    return value;
  }

  // What a reference leads to is written once, since it may be shared or contain itself.
  Json place(Conjunction value, int depth) {
    if (reader_.types(value) == 0) return false;
    if (value.parts.empty() && value.choices.empty()) return Json::object();
    if (!value.referred && depth < kMaxInlineDepth) return write(value, depth + 1);
    const auto [entry, added] = numbers_.try_emplace({value.parts, value.choices, value.relaxed}, numbers_.size());
    value.seen = {value.parts.begin(), value.parts.end()};  // or it would grow along a chain of references
    if (added) pending_.push_back(std::move(value));
    return {{"$ref", fmt::format("{}{}", kDefinitions, entry->second)}};
  }

  Json write(const Conjunction& value, int depth) {
    const size_t before = ++written_;
    if (written_ > kMaxSubschemas) fail("has over {} subschemas once its choices are spelled out", kMaxSubschemas);
    Types types = reader_.types(value);
    if (types != 0 && !value.choices.empty()) return choice(value, depth);
    Json schema = Json::object();
    if ((types & json_type::kObject) != 0 && !add_properties(value, depth, schema)) types &= ~json_type::kObject;
    if ((types & json_type::kArray) != 0) add_items(value, depth, schema);
    if (types == 0) return false;
    if (types != json_type::kAny) schema["type"] = type_names(types);
    // The grammar library copies the members' subschemas for each literal and each `allOf`.
    reader_.spend(add_plain_keywords(value, schema) * (written_ - before));
    return schema;
  }

  Json choice(const Conjunction& value, int depth) {
    std::vector<Conjunction> ways = reader_.branches(value);
    for (size_t i = 0; strict_ && value.choices.front().exclusive && i < ways.size(); ++i) {
      for (size_t j = 0; j < i; ++j) {
        if (!reader_.disjoint(ways[i], ways[j])) reader_.cannot_enforce("oneOf with branches that may overlap");
      }
    }
    Json branches = Json::array();
    for (Conjunction& way : ways) {
      // A merged branch may turn out impossible, which the grammar library forgives only in place.
      way.referred &= value.parts.empty();
      if (Json branch = place(std::move(way), depth); branch != false) branches.push_back(std::move(branch));
    }
    return branches.empty() ? Json(false) : Json{{"anyOf", std::move(branches)}};
  }

  // False if no object can have all that is required.
  bool add_properties(const Conjunction& object, int depth, Json& schema) {
    Json properties = Json::object();
    std::unordered_set<std::string_view> listed;
    const std::vector<std::string_view> required = reader_.required(object);
    std::unordered_set<std::string_view> needed(required.begin(), required.end());
    bool possible = true;
    const auto list = [&](std::string_view name) {
      reader_.spend(1 + name.size() / kBytesInAStep);
      if (!listed.insert(name).second) return;
      Json value = place(reader_.property(object, name), depth);
      possible &= value != false || !needed.contains(name);
      append_member(properties, std::string(name), std::move(value));
    };
    for (const Json* declared : reader_.all(object, "properties")) {
      if (!declared->is_object()) reader_.cannot_enforce("properties that is no object");
      if (!declared->is_object()) continue;
      for (const auto& [name, ignored] : declared->get_ref<const Json::object_t&>()) list(name);
    }
    std::ranges::for_each(required, list);

    const std::optional<Json> patterns = key_patterns(object, properties, depth);
    Conjunction others;
    const std::vector<const Json*> stated = reader_.all(object, "additionalProperties");
    for (const Json* part : stated) reader_.add(others, *part);
    others.impossible |= stated.empty() && lists_its_keys(object, listed.size());

    if (!properties.empty()) schema["properties"] = std::move(properties);
    if (!required.empty()) schema["required"] = required;
    if (!patterns) return possible;
    if (!patterns->empty()) schema["patternProperties"] = *patterns;
    if (Json rest = place(std::move(others), depth); !rest.empty()) schema["additionalProperties"] = std::move(rest);
    return possible;
  }

  // With any key allowed, a model that has nothing left to say may add keys for ever.
  bool lists_its_keys(const Conjunction& object, size_t listed) {
    const auto has = [&](const char* keyword) { return !reader_.all(object, keyword).empty(); };
    if (object.relaxed || has("const") || has("enum")) return false;
    if (has("patternProperties")) return true;
    // Many loose tools spell "any object" with an empty list.
    if (!has("properties") || (listed == 0 && !strict_)) return false;
    return std::ranges::none_of(reader_.all(object, "minProperties"), [&](const Json* n) { return *n > listed; });
  }

  // Nothing if they have to be left out.
  std::optional<Json> key_patterns(const Conjunction& object, const Json& properties, int depth) {
    const std::vector<const Json*> lists = reader_.all(object, "patternProperties");
    Json patterns = Json::object();
    if (lists.empty()) return patterns;
    const auto closes_alone = [](const Json* part) {
      return part->contains("additionalProperties") && !part->contains("patternProperties");
    };
    if (lists.size() == 1 && lists[0]->is_object() && lists[0]->size() <= kMaxKeyPatterns &&
        std::ranges::none_of(object.parts, closes_alone)) {
      for (const auto& [pattern, value] : lists[0]->items()) {
        reader_.spend(properties.size() + pattern.size());
        patterns[pattern] = place(of(value), depth);
      }
      // A listed key that matches a pattern has two subschemas, which the grammar library would merge.
      if (std::ranges::none_of(patterns, may_nest) || std::ranges::none_of(properties, may_nest)) return patterns;
    }
    reader_.cannot_enforce("patternProperties that may overlap with other subschemas");
    return std::nullopt;
  }

  void add_items(const Conjunction& array, int depth, Json& schema) {
    const size_t listed = reader_.listed_items(array);
    for (size_t i = 0; i < listed; ++i) schema["prefixItems"].push_back(place(reader_.item(array, i), depth));
    if (Json rest = place(reader_.item(array, SIZE_MAX), depth); !rest.empty()) schema["items"] = std::move(rest);
  }

  // Returns how many literals and `allOf` entries it has added.
  size_t add_plain_keywords(const Conjunction& value, Json& schema) {
    Json merged = Json::object();
    Json clashing = Json::array();
    size_t literals = 0;
    for (const Json* part : value.parts) {
      Json own = Json::object();
      bool clashes = false;
      for (const auto& [key, content] : part->get_ref<const Json::object_t&>()) {
        if (!is_plain_keyword(key)) continue;
        clashes |= merged.contains(key);
        own[key] = content;
        if (key == "enum") literals += content.size();
      }
      reader_.spend(part->size() + to_text(own).size() / kBytesInAStep);
      if (clashes) {
        clashing.push_back(std::move(own));
      } else {
        merged.update(own);
      }
    }
    // The grammar library reads keywords in runs that these end, so they go last.
    if (!clashing.empty()) merged["allOf"] = clashing;
    schema.update(merged);
    return literals + clashing.size();
  }

  SchemaReader reader_;
  bool strict_;
  std::map<std::tuple<std::vector<const Json*>, std::vector<Conjunction::Choice>, bool>, size_t> numbers_;
  std::deque<Conjunction> pending_;  // numbered, but not yet written
  size_t written_ = 0;
};

}  // namespace

Json parse_schema(std::string_view text, const std::string& field) {
  if (text.size() > kMaxSchemaBytes) {
    throw InvalidRequest(field, fmt::format("{} has {} bytes; the limit is {}", field, text.size(), kMaxSchemaBytes));
  }
  std::optional<Json> schema = parse_object(text.empty() ? R"({"type":"object","properties":{}})" : text);
  if (!schema) {
    throw InvalidRequest(field,
                         fmt::format("{} must be a JSON object, at most {} levels deep", field, kMaxRequestJsonDepth));
  }
  return std::move(*schema);
}

std::string normal_form(const SchemaDocument& document, const Json& schema, bool strict, size_t& steps_left) {
  return to_text(Normalizer(document, strict, steps_left).run(schema));
}

size_t definition_number(const Json& reference) {
  return std::stoul(reference["$ref"].get<std::string>().substr(kDefinitions.size()));
}

}  // namespace hone
