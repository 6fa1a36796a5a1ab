#pragma once

#include <map>
#include <string>
#include <string_view>
#include <unordered_map>

#include "text/request_json.h"

namespace hone {

// A JSON schema, indexed so that finding a key or following a reference takes constant time.
class SchemaDocument {
 public:
  explicit SchemaDocument(Json root);
  SchemaDocument(const SchemaDocument&) = delete;
  SchemaDocument& operator=(const SchemaDocument&) = delete;

  [[nodiscard]] const Json& root() const { return root_; }
  // Null unless `object`, a part of this document, has that key.
  [[nodiscard]] const Json* find(const Json& object, std::string_view key) const;
  // What the `$ref` of `schema` names. Null if that is not in this document: nothing is ever fetched.
  [[nodiscard]] const Json* target(const Json& schema) const;

 private:
  // `resource` is the nearest enclosing schema with an `$id`, which is what "#" means.
  void index(const Json& node, const Json* resource);
  [[nodiscard]] const Json* resolve(std::string_view reference, const Json* resource) const;

  Json root_;
  std::unordered_map<const Json*, std::unordered_map<std::string_view, const Json*>> large_objects_;
  std::unordered_map<const Json*, const Json*> targets_;
  std::map<std::string, const Json*, std::less<>> resources_;           // by `$id`
  std::map<std::pair<const Json*, std::string>, const Json*> anchors_;  // by resource and name
};

}  // namespace hone
