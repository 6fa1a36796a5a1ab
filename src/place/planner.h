#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "graph/cost.h"

// Decides where a model's layers go, from figures alone.
namespace hone::place {

// Unless more was asked for by name, a context gives way to dense layers down to this many tokens.
constexpr int kLeastContext = 32768;
// An engine starts with room for this many, and makes more when its sequences need it.
constexpr int kFirstContext = 65536;

// What lies between two places where a model can be cut: about half a layer.
struct Segment {
  size_t dense_bytes = 0;
  size_t expert_bytes = 0;
  size_t page_bytes = 0;
  size_t snapshot_bytes = 0;  // recurrent state, a sliding window and logits
  Cost dense;                 // of one token: bytes if it is decoded, multiply-adds if it is in a prompt
  Cost experts;
};

struct Demand {
  std::vector<Segment> segments;
  size_t scratch_bytes = 0;  // on each device
  int step_tokens = 2048;
  int context = 0;                 // tokens to keep room for
  int least_context = 0;           // dense layers go to the CPU sooner than leave room for fewer
  size_t cpu_scratch_bytes = 0;    // if the CPU computes anything
  int experts = 0;                 // in a layer; 0 if none may be streamed
  bool cacheable = false;          // a GPU may cache them one by one
  size_t cache_scratch_bytes = 0;  // which takes this much more scratch
};

struct Gpu {
  std::string name;
  Limits limits;
  size_t bytes = 0;       // that may be used
  bool unified = false;   // they are part of Hardware::host_bytes, but for `dedicated`
  bool required = false;  // it must get some layers
  size_t dedicated = 0;
  bool software = false;  // it stands in for a card, although its memory is unified
};

struct Hardware {
  std::vector<Gpu> gpus;
  size_t host_bytes = 0;
  std::optional<Limits> cpu;  // unset: it computes nothing
  bool automatic = true;      // the CPU also gets what it would do faster
  size_t total_bytes = 0;     // of all devices together; 0 for no limit
  size_t host_margin = 0;     // beyond `host_bytes`, to be used only in place of streaming or a very short context
};

// Consecutive segments on one device.
struct Stage {
  std::optional<size_t> gpu;  // unset: the CPU
  size_t first = 0;
  size_t host_experts_from = 0;  // the experts of this segment and those after it lie in main memory
  size_t last = 0;               // one past the end
  size_t weight_bytes = 0;       // on the device, without the host's experts
  size_t host_expert_bytes = 0;  // all of them, in main memory or on the disk
  size_t state_bytes = 0;        // for the context
  // Whether the GPU caches the host's experts. It then has room for this many of each layer's, and for a prompt's
  // uploads.
  bool caches = false;
  int cache_slots = 0;
  int upload_slots = 0;
  size_t cache_bytes = 0;     // of both, and that scratch
  double decode_seconds = 0;  // a token
  double prefill_seconds = 0;
};

struct Placement {
  std::vector<Stage> stages;
  int context = 0;                  // there is room for at least this many tokens
  std::optional<int> expert_slots;  // of each layer's host experts, how many stay in memory; unset: all

  // Estimates for one sequence at a small depth.
  [[nodiscard]] double decode_per_s() const;
  [[nodiscard]] double prefill_per_s() const;
};

// Nothing if the model does not fit.
std::optional<Placement> plan(const Demand& demand, const Hardware& hardware);

// The CPU alone, whether or not the model fits. `hardware.cpu` must be set.
Placement plan_for_cpu(const Demand& demand, const Hardware& hardware);

// A placement with room for only `tokens`, if that gives the CPU less of the model than `full` does. Otherwise `full`.
Placement plan_for_now(Demand demand, const Hardware& hardware, const Placement& full, int tokens);

// One line.
std::string describe(const Placement& placement, const Demand& demand, const Hardware& hardware);

}  // namespace hone::place
