#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "format/tensor.h"

// One file of weights, and the checks that both formats share.
namespace hone {

struct Shard {
  nlohmann::json metadata;
  std::vector<std::pair<std::string, Tensor>> tensors;
};

Shard read_gguf(const std::shared_ptr<const File>& file);
Shard read_safetensors(const std::shared_ptr<const File>& file);

// Text from a file, made short and harmless for a message.
std::string quote(std::string_view text);

[[noreturn]] void fail_corrupt(const File& file, std::string_view cause);
[[noreturn]] void fail_truncated(const File& file, uint64_t needed);

// Refuses what a failed download leaves in a file's place.
void refuse_stand_in(const File& file);

// Refuses a shape whose size overflows, or whose rows are not whole blocks.
uint64_t stored_bytes(const File& file, std::string_view name, const Tensor& tensor);

// Makes the offsets, which count from `data_start`, absolute. Refuses tensors that overlap or leave the file.
void place_tensors(Shard& shard, const std::shared_ptr<const File>& file, uint64_t data_start);

// Ollama's converter names some keys and tensors in its own way, and leaves out settings that its engine assumed.
// This rewrites such a header as llama.cpp's converter would have written it, and leaves any other as it is.
void translate_ollama_layout(Shard& shard);

}  // namespace hone
