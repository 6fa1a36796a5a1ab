#include "gpu/cards.h"

#include <functional>
#include <map>

#include "device/metal/device.h"
#include "device/vulkan/open.h"

namespace hone::gpu {
namespace {

constexpr std::chrono::milliseconds kTimeLimit{50};  // on the emulator, only a hang ever has to wait

Opened first_of(const std::function<std::vector<std::shared_ptr<Device>>()>& open) {
  try {
    const auto devices = open();
    return devices.empty() ? Opened{.why_not = "there is no such device"} : Opened{devices[0]};
  } catch (const Error& error) {
    return {.why_not = error.what()};
  }
}

}  // namespace

Opened open_card(std::string_view back_end) {
  if (back_end == "Emulated")
    return first_of([] { return cuda::open_devices({{HONE_EMULATOR}, {HONE_EMULATOR}, kTimeLimit}); });
  if (back_end == "MetalDouble") {
    return first_of([] { return metal::open_devices({HONE_EMULATOR, HONE_EMULATOR, kTimeLimit}); });
  }
  // A real one is slow to open. They are never closed, since a driver may have shut down before statics go.
  static auto& kept = *new std::map<std::string, Opened>;
  const auto [entry, added] = kept.try_emplace(std::string(back_end));
  const auto open = back_end == "Cuda"     ? open_cuda_devices
                    : back_end == "Metal"  ? open_metal_devices
                    : back_end == "Vulkan" ? open_vulkan_devices
                                           : +[](const Features&) { return vulkan::open_devices(vulkan::kBaseline); };
  if (added) entry->second = first_of([&] { return open({}); });
  return entry->second;
}

}  // namespace hone::gpu
