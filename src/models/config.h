#pragma once

#include <map>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "models/names.h"

namespace hone {

struct ModelFiles;

// A model's hyper-parameters, the same from either format. A value of the wrong kind or size throws.
class Config {
 public:
  explicit Config(const ModelFiles& files);  // which must outlive it
  // Those of the vision tower that the files hold.
  static Config vision(const ModelFiles& files);
  // A GGUF's keys that have this prefix.
  static Config under(const ModelFiles& files, std::string_view prefix);

  [[nodiscard]] bool gguf() const { return gguf_; }
  // GGUF's general.architecture, or Transformers' model_type.
  [[nodiscard]] const std::string& architecture() const { return architecture_; }

  // Sets what a file may leave unsaid: a JSON object, under Transformers' names, for either format.
  void assume(std::string_view defaults);
  // With the members of the object at `key`, if there is one, over the others.
  [[nodiscard]] Config section(Key key) const;

  [[nodiscard]] bool has(Key key) const { return value(key) != nullptr; }
  [[nodiscard]] bool has_list(Key key) const;
  // Whether the key holds the value that this JSON spells.
  [[nodiscard]] bool equals(Key key, std::string_view text) const;
  // T is bool, double, std::string, or a vector of float, int, int64_t or std::string.
  template <class T>
  [[nodiscard]] std::optional<T> find(Key key) const;

  // From 1 to key.most. Without a fallback, the key is required.
  [[nodiscard]] int count(Key key, std::optional<int> fallback = {}) const;
  // Likewise, where the key may hold one for each layer.
  [[nodiscard]] int layer_count(Key key, int layer, std::optional<int> fallback = {}) const;
  // Finite and above 0. Likewise.
  [[nodiscard]] double positive(Key key, std::optional<double> fallback = {}) const;

  // Throws: the key's value is impossible, or is sound but needs what Hone lacks.
  [[noreturn]] void invalid(Key key, std::string_view expected) const;
  [[noreturn]] void unsupported(Key key, std::string_view feature) const;

 private:
  [[nodiscard]] std::string_view name(Key key) const { return gguf_ ? key.gguf : key.hf; }
  [[nodiscard]] const nlohmann::json* value(Key key) const;
  [[nodiscard]] std::string describe(Key key) const;
  void adopt(const nlohmann::json& object, std::string_view prefix = "");

  bool gguf_;
  std::string architecture_;
  std::map<std::string, const nlohmann::json*, std::less<>> values_;
  std::shared_ptr<const nlohmann::json> defaults_;
};

// Text from a model file, made short and safe for a one-line message.
std::string excerpt(std::string_view text);

}  // namespace hone
