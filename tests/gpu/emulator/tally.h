#pragma once

#include <cstdint>

namespace emulator {

// What kernels have done, for holding Hone's own counts to it. The library exports `const Tally* emulator_tally()`.
struct Tally {
  uint64_t launches = 0;
  uint64_t drains = 0;          // times that a stream which had launches was found empty
  uint64_t barriers = 0;        // of whole blocks
  uint64_t constant_bytes = 0;  // read from allocations that no kernel has written, such as the weights
  uint64_t written_bytes = 0;
  uint64_t copied_bytes = 0;
};

}  // namespace emulator
