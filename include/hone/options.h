#pragma once

#include <chrono>
#include <cstddef>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace hone {

// How attention's keys and values are stored.
enum class CacheType { automatic, f32, f16, q8, q4 };

// The mixes of weight types that llama-quantize knows by these names.
enum class Quantization { none, q8_0, q6_k, q5_k_m, q4_k_m };

// A small model with the same vocabulary, which drafts tokens for a large one.
struct Draft {
  std::filesystem::path model;  // empty: none
  bool required = true;         // or else it is used only if it suits, fits, and the large one has no MTP layer

  bool operator==(const Draft&) const = default;
};

enum class Tuning {
  automatic,  // stored results; a server also searches while the machine is idle
  stored,     // stored results; never searches
  off,        // the default kernels
};

// Stretches rotary positions (RoPE), so that a model reads past the context that it was trained for.
struct RopeScaling {
  enum class Type { none, linear, yarn };

  std::optional<Type> type;             // unset: the model's own, or else linear
  std::optional<double> factor;         // unset: the model's own
  std::optional<int> original_context;  // tokens, before the stretch. Unset: the model's own

  [[nodiscard]] bool given() const { return type || factor || original_context; }
  bool operator==(const RopeScaling&) const = default;
};

struct EngineOptions {
  int threads = 0;    // 0: one for each core that this process may use
  int context = 0;    // most tokens in one sequence; reserves nothing. 0: the model's own
  size_t memory = 0;  // bytes for weights, scratch and state together. 0: what the system can spare
  CacheType cache = CacheType::automatic;
  Tuning tuning = Tuning::automatic;
  std::chrono::seconds idle{600};    // unused state moves to disk after this long
  std::optional<size_t> disk_cache;  // bytes of state kept on disk. 0: none. Unset: a default
  int max_queue = 256;               // requests that may wait
  // "auto", "cpu", or devices with commas between them: "cuda", "cuda:0,cuda:1", "vulkan:0=2GiB".
  std::string device = "auto";
  bool speculate = true;  // speculative decoding, where it is faster; it changes no reply
  RopeScaling rope;
  std::string chat_template;  // Jinja source, in place of the model's own. Empty: the model's own
  Draft draft;
  Quantization quantize = Quantization::none;  // of a 16-bit model; the result is kept on disk
  // The mmproj file that holds the vision tower. Unset: the model's own, or one beside it. Empty: none.
  std::optional<std::filesystem::path> projector;
  int image_tokens = 0;                         // the most for one image, where the model lets that vary. 0: a default
  std::vector<std::filesystem::path> adapters;  // LoRA: GGUF files or PEFT folders
  std::map<std::filesystem::path, double> adapter_scales;  // of those whose scale is not 1
  int image_min_tokens = 0;                                // the fewest for one image, likewise. 0: the model's own
  // In place of a GGUF's keys: each value is JSON. A key that begins with a dot is one of the architecture's.
  std::map<std::string, std::string> metadata;

  bool operator==(const EngineOptions&) const = default;
};

}  // namespace hone
