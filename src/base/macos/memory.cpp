#include "base/memory.h"

#include <mach/mach.h>
#include <malloc/malloc.h>
#include <unistd.h>

#include <algorithm>

namespace hone {

// As Activity Monitor counts: what programs hold, what is wired and what is compressed is in use, and the rest is not.
SystemMemory system_memory() {
  static const host_t host = mach_host_self();
  const size_t page = sysconf(_SC_PAGESIZE);
  const size_t total = sysconf(_SC_PHYS_PAGES) * page;
  vm_statistics64_data_t pages{};
  mach_msg_type_number_t count = HOST_VM_INFO64_COUNT;
  host_statistics64(host, HOST_VM_INFO64, reinterpret_cast<host_info64_t>(&pages), &count);
  const size_t held = pages.internal_page_count - std::min(pages.internal_page_count, pages.purgeable_count);
  const size_t used = (held + pages.wire_count + pages.compressor_page_count) * page;
  return {.total = total, .available = total - std::min(used, total)};
}

size_t resident_bytes() {
  task_vm_info_data_t info{};
  mach_msg_type_number_t count = TASK_VM_INFO_COUNT;
  task_info(mach_task_self(), TASK_VM_INFO, reinterpret_cast<task_info_t>(&info), &count);
  return info.phys_footprint;
}

void trim_heap() { malloc_zone_pressure_relief(nullptr, 0); }

size_t dedicated_video_memory(uint32_t /*vendor*/, uint32_t /*device*/) { return 0; }  // Apple Silicon sets none aside

}  // namespace hone
