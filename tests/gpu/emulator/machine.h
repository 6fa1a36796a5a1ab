// A GPU that runs one thread at a time, and stops at the first thing whose outcome a real one would not guarantee:
//   - an access that is out of bounds or misaligned, or an index past the end of an array;
//   - two accesses to one word, not both reads, that nothing orders;
//   - a read of shared memory that the block has not written;
//   - a barrier, or an operation of a whole warp, that some threads miss or reach by another path;
//   - touching what the launch before may still be using, ahead of await_inputs().
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>
#include <string>

#include "tally.h"

namespace emulator {

constexpr int kLanes = 32;
constexpr int kMostThreads = 1024;

inline std::mutex mutex;  // drivers hold it for every call

// Memory, for drivers. Fresh bytes are all ones: a NaN of every width. Addresses are never used twice.

uint64_t allocate(size_t bytes, const void* owner);
uint64_t adopt(std::span<std::byte> bytes, const void* owner);  // which stay the caller's
size_t release(uint64_t address);                               // returns its size
// Null unless the range lies within one of the owner's allocations.
std::byte* host_bytes(uint64_t address, size_t bytes, const void* owner);

// Launches, for drivers.

struct Grid {
  void (*entry)(const void* arguments) = nullptr;
  const void* arguments = nullptr;
  std::array<int, 3> blocks{};
  int threads = 0;
  int shared_bytes = 0;
  const void* owner = nullptr;
  bool overlaps = false;  // may start while the launch before it runs
};

// Returns what went wrong and where, or nothing.
std::string run(const Grid& grid);

inline Tally tally;  // of all launches so far

// The running thread, for the twins of a language's functions.

int thread();
int block(int axis);
bool matrices_work();  // or else their products add nothing
[[noreturn]] void fault(const std::string& what);

// Names the chain of calls that led to the function in which this is inlined.
[[gnu::always_inline]] inline uint64_t call_path() {
  uint64_t path = 0;
  for (auto* frame = static_cast<void**>(__builtin_frame_address(0)); frame != nullptr;
       frame = static_cast<void**>(frame[0])) {
    path = path * 0x9e3779b97f4a7c15 + reinterpret_cast<uint64_t>(frame[1]);
  }
  return path;
}

// The block's later threads end, without meeting the others again.
void keep_threads(int threads);
void meet_block(uint64_t path);
// Returns when each lane has brought its operands, and `combine` has been given them all.
void meet_warp(uint64_t path, void* operands, void (*combine)(std::span<void* const, kLanes>));

// `Operands::combine` takes a function from a lane's number to its operands.
template <class Operands>
[[gnu::always_inline]] inline void meet_warp(Operands& operands) {
  meet_warp(call_path(), &operands, [](std::span<void* const, kLanes> all) {
    Operands::combine([all](int lane) -> Operands& { return *static_cast<Operands*>(all[lane]); });
  });
}

// What orders accesses to memory.

void begin_launch(const Grid& grid);
void begin_block();
void order_block();
void order_warp();
void await_launch();
bool launch_was_awaited();

// Blocks run one after another, so a counter that is not yet high enough never will be.
unsigned increment_counter(uint64_t address);
void await_counter(uint64_t address, unsigned count);
void reset_counter(uint64_t address);

unsigned increment_shared(int offset);
void start_copy(int offset, uint64_t address, int size);
void finish_copies();

}  // namespace emulator
