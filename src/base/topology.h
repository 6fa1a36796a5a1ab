#pragma once

#include <cstddef>
#include <string>

namespace hone {

struct Topology {
  std::string cpu;           // the maker's name for it
  int cores = 1;             // physical cores that this process may use, within its affinity mask and CPU quota
  bool mixed_cores = false;  // some are faster than others
  size_t l2_bytes = 0;       // of one cache
  size_t l3_bytes = 0;       // of all together
};

const Topology& topology();

// Has the pages of a range, when they are first written, take turns among the NUMA nodes of this process's cores. All
// threads read all of it, so every node's memory then serves at once. A policy that the user has set is left alone.
void interleave_over_nodes(void* data, size_t bytes);

// `requested`, or one thread a core if that is 0. A second thread on a core only contends for its vector units.
inline int thread_count(int requested) { return requested > 0 ? requested : topology().cores; }

}  // namespace hone
