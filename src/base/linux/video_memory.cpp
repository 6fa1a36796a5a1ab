#include "base/video_memory.h"

#include <fstream>

#include "base/linux/cgroup.h"

namespace hone {
namespace {

uint32_t pci_id_in(const std::filesystem::path& path) {
  uint32_t id = 0;
  std::ifstream(path) >> std::hex >> id;
  return id;
}

}  // namespace

// Only amdgpu has this file, and only AMD's firmware sets much aside.
size_t dedicated_video_memory(uint32_t vendor, uint32_t device) {
  std::error_code error;
  for (const auto& card : std::filesystem::directory_iterator("/sys/class/drm", error)) {
    const std::filesystem::path folder = card.path() / "device";
    if (pci_id_in(folder / "vendor") == vendor && pci_id_in(folder / "device") == device) {
      return number_in(folder / "mem_info_vram_total").value_or(0);
    }
  }
  return 0;
}

}  // namespace hone
