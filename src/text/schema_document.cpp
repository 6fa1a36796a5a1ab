#include "text/schema_document.h"

#include <charconv>

#include "text/characters.h"

namespace hone {
namespace {

constexpr size_t kLargeObject = 16;  // keys; a smaller one is searched

// Takes one key from a JSON pointer, which spells "~" as "~0" and "/" as "~1".
std::string take_key(std::string_view& pointer) {
  std::string key;
  for (pointer.remove_prefix(1); !pointer.empty() && pointer[0] != '/'; pointer.remove_prefix(1)) {
    const bool escaped = pointer.starts_with("~0") || pointer.starts_with("~1");
    if (escaped) pointer.remove_prefix(1);
    key += !escaped ? pointer[0] : pointer[0] == '0' ? '~' : '/';
  }
  return key;
}

const Json* element(const Json& array, std::string_view digits) {
  size_t index = array.size();
  const char* end = digits.data() + digits.size();
  return std::from_chars(digits.data(), end, index).ptr == end && index < array.size() ? &array[index] : nullptr;
}

}  // namespace

SchemaDocument::SchemaDocument(Json root) : root_(std::move(root)) {
  index(root_, &root_);
  // Each holds its resource until every name is known.
  for (auto& [schema, target] : targets_)
    target = resolve(find(*schema, "$ref")->get_ref<const std::string&>(), target);
}

const Json* SchemaDocument::find(const Json& object, std::string_view key) const {
  if (!object.is_object()) return nullptr;
  if (object.size() < kLargeObject) return object.contains(key) ? &object[key] : nullptr;
  const auto& members = large_objects_.at(&object);
  const auto found = members.find(key);
  return found == members.end() ? nullptr : found->second;
}

const Json* SchemaDocument::target(const Json& schema) const {
  const auto found = targets_.find(&schema);
  return found == targets_.end() ? nullptr : found->second;
}

void SchemaDocument::index(const Json& node, const Json* resource) {
  if (!node.is_structured()) return;
  if (node.is_object() && node.size() >= kLargeObject) {
    auto& members = large_objects_[&node];
    for (const auto& [key, value] : node.get_ref<const Json::object_t&>()) members[key] = &value;
  }
  const auto text = [&](std::string_view key) {
    const Json* value = find(node, key);
    return value != nullptr && value->is_string() ? value->get<std::string>() : "";
  };
  if (const std::string id = text("$id"); id.starts_with('#')) {
    anchors_[{resource, id.substr(1)}] = &node;  // as draft 7 spells an anchor
  } else if (!id.empty()) {
    resource = resources_[id.substr(0, id.find('#'))] = &node;
  }
  if (const std::string anchor = text("$anchor"); !anchor.empty()) anchors_[{resource, anchor}] = &node;
  if (!text("$ref").empty()) targets_[&node] = resource;
  for (const Json& inner : node) index(inner, resource);
}

const Json* SchemaDocument::resolve(std::string_view reference, const Json* resource) const {
  const size_t hash = std::min(reference.find('#'), reference.size());
  if (hash > 0) {
    const auto named = resources_.find(reference.substr(0, hash));
    if (named == resources_.end()) return nullptr;
    resource = named->second;
  }
  const std::string fragment = percent_decoded(reference.substr(std::min(hash + 1, reference.size())));
  if (!fragment.empty() && fragment[0] != '/') {
    const auto anchor = anchors_.find({resource, fragment});
    return anchor == anchors_.end() ? nullptr : anchor->second;
  }
  const Json* node = resource;
  for (std::string_view pointer = fragment; node != nullptr && !pointer.empty();) {
    const std::string key = take_key(pointer);
    node = node->is_array() ? element(*node, key) : find(*node, key);
  }
  return node;
}

}  // namespace hone
