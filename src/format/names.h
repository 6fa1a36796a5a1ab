#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

// What the names of a model's files say, whether they are in a folder or on the hub.
namespace hone {

// STEM.gguf, or STEM-00002-of-00005.gguf for one of a set.
struct GgufName {
  std::string stem;
  int shards = 1;
  bool numbered = false;
  std::string extension;

  static GgufName parse(std::string_view name);
  [[nodiscard]] std::string shard(int index) const;  // counted from 0
};

// Each GGUF model among `names`, once. Vision projectors, draft heads, importance matrices and hidden files are not
// models.
std::vector<GgufName> gguf_models(std::span<const std::string> names);

// The mmproj files among `names` that may go with a GGUF model, best first: those whose own name begins the model's, or
// that have none. If there is only one model, all do.
std::vector<std::string> projectors_for(std::string_view model, std::span<const std::string> names);

constexpr std::string_view kSafetensorsIndex = "model.safetensors.index.json";

// The weights among `names`, as Transformers would choose them. Just kSafetensorsIndex if that has the list.
std::vector<std::string> safetensors_weights(std::span<const std::string> names);

// Whether `name` is a relative path that cannot lead out of its folder, and is fit to print.
bool stays_inside(std::string_view name);

std::string lower_case(std::string_view text);

}  // namespace hone
