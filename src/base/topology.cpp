#include "base/topology.h"

#include <hwloc.h>

#include <algorithm>
#include <memory>
#include <thread>

#include "base/system.h"

namespace hone {
namespace {

size_t cache_bytes(hwloc_topology_t machine, hwloc_obj_type_t level) {
  const auto* cache = hwloc_get_obj_by_type(machine, level, 0);
  return cache != nullptr ? cache->attr->cache.size : 0;
}

// Null if the system does not describe itself.
hwloc_topology_t this_machine() {
  static hwloc_topology* const machine = []() -> hwloc_topology_t {
    hwloc_topology_t loaded = nullptr;
    hwloc_topology_init(&loaded);
    hwloc_topology_set_flags(loaded, HWLOC_TOPOLOGY_FLAG_IS_THISSYSTEM | HWLOC_TOPOLOGY_FLAG_RESTRICT_TO_CPUBINDING);
    if (hwloc_topology_load(loaded) == 0) return loaded;
    hwloc_topology_destroy(loaded);
    return nullptr;
  }();
  return machine;
}

Topology discover() {
  Topology found{.cpu = "unknown CPU", .cores = static_cast<int>(std::thread::hardware_concurrency())};
  if (hwloc_topology_t machine = this_machine()) {
    found.cores = hwloc_get_nbobjs_by_depth(machine, hwloc_get_type_or_below_depth(machine, HWLOC_OBJ_CORE));
    found.mixed_cores = hwloc_cpukinds_get_nr(machine, 0) > 1;
    found.l2_bytes = cache_bytes(machine, HWLOC_OBJ_L2CACHE);
    found.l3_bytes = cache_bytes(machine, HWLOC_OBJ_L3CACHE) * hwloc_get_nbobjs_by_type(machine, HWLOC_OBJ_L3CACHE);
    if (auto* package = hwloc_get_obj_by_type(machine, HWLOC_OBJ_PACKAGE, 0)) {
      if (const char* name = hwloc_obj_get_info_by_name(package, "CPUModel")) found.cpu = name;
    }
  }
  found.cores = std::max(1, std::min(found.cores, cpu_quota().value_or(found.cores)));
  return found;
}

}  // namespace

const Topology& topology() {
  static const Topology found = discover();
  return found;
}

void interleave_over_nodes(void* data, size_t bytes) {
  hwloc_topology_t machine = this_machine();
  if (machine == nullptr || hwloc_get_nbobjs_by_type(machine, HWLOC_OBJ_NUMANODE) < 2) return;
  const std::unique_ptr<hwloc_bitmap_s, void (*)(hwloc_bitmap_t)> bound(hwloc_bitmap_alloc(), hwloc_bitmap_free);
  hwloc_membind_policy_t policy = HWLOC_MEMBIND_DEFAULT;
  if (hwloc_get_membind(machine, bound.get(), &policy, HWLOC_MEMBIND_THREAD) != 0 || policy != HWLOC_MEMBIND_FIRSTTOUCH)
    return;
  hwloc_set_area_membind(machine, data, bytes, hwloc_topology_get_topology_cpuset(machine), HWLOC_MEMBIND_INTERLEAVE,
                         0);
}

}  // namespace hone
