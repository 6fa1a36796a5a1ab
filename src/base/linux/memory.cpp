#include "base/memory.h"

#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <optional>

#include "base/linux/cgroup.h"
#include "base/numbers.h"

namespace hone {
namespace {

namespace fs = std::filesystem;

// The names of a cgroup's files, and of the keys in its memory.stat.
struct CgroupVersion {
  const char *limit, *usage, *active_cache, *inactive_cache;
};

constexpr CgroupVersion kCgroupVersions[] = {
    {"memory.max", "memory.current", "active_file", "inactive_file"},
    {"memory.limit_in_bytes", "memory.usage_in_bytes", "total_active_file", "total_inactive_file"},
};

void apply_limit(const CgroupVersion& version, const fs::path& folder, SystemMemory& memory) {
  const std::optional<size_t> limit = number_in(folder / version.limit);
  if (!limit) return;
  const size_t usage = number_in(folder / version.usage).value_or(0);
  const size_t cached = number_in(folder / "memory.stat", version.active_cache).value_or(0) +
                        number_in(folder / "memory.stat", version.inactive_cache).value_or(0);
  const size_t held = std::min(usage - std::min(usage, cached), *limit);
  memory = {.total = std::min(memory.total, *limit), .available = std::min(memory.available, *limit - held)};
}

uint32_t pci_id_in(const std::filesystem::path& path) {
  uint32_t id = 0;
  std::ifstream(path) >> std::hex >> id;
  return id;
}

}  // namespace

SystemMemory system_memory() {
  SystemMemory memory{.total = static_cast<size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE))};
  const auto available_kib = number_in("/proc/meminfo", "MemAvailable:");
  memory.available = available_kib ? std::min(*available_kib * kKiB, memory.total) : memory.total;
  for (const fs::path& folder : cgroup_folders("memory")) {
    for (const CgroupVersion& version : kCgroupVersions) apply_limit(version, folder, memory);
  }
  return memory;
}

size_t resident_bytes() { return number_in("/proc/self/status", "VmRSS:").value_or(0) * kKiB; }

void trim_heap() { malloc_trim(0); }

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
