#include "device/stuck.h"

#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "device/lost.h"

namespace hone::gpu {
namespace {

struct StuckGpu {
  std::string key;
  std::string message;
  std::function<bool()> lasts;
};

struct StuckGpus {
  std::mutex mutex;
  std::vector<StuckGpu> all;
};

// Not destroyed at exit, when a call to a stuck driver could hang.
StuckGpus& stuck_gpus() {
  static auto& gpus = *new StuckGpus;
  return gpus;
}

std::optional<std::string> why_stuck(std::string_view key) {
  const std::lock_guard lock(stuck_gpus().mutex);
  for (const StuckGpu& gpu : stuck_gpus().all) {
    if (gpu.key == key && (!gpu.lasts || gpu.lasts())) return gpu.message;
  }
  return std::nullopt;
}

}  // namespace

void mark_stuck(std::string key, std::string message, std::function<bool()> lasts) {
  const std::lock_guard lock(stuck_gpus().mutex);
  stuck_gpus().all.push_back({std::move(key), std::move(message), std::move(lasts)});
}

bool is_stuck(std::string_view key) { return why_stuck(key).has_value(); }

void require_not_stuck(std::string_view key) {
  if (const auto message = why_stuck(key)) throw Lost(*message);
}

}  // namespace hone::gpu
