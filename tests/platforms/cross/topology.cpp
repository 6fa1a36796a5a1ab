// Stands in for hwloc. An emulator shows the host's topology anyway.
#include "base/topology.h"

namespace hone {

const Topology& topology() {
  static const Topology emulated{.cpu = "emulated", .cores = 1, .mixed_cores = true};
  return emulated;
}

void interleave_over_nodes(void* /*data*/, size_t /*bytes*/) {}

}  // namespace hone
