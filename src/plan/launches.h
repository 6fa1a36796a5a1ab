#pragma once

#include <cstdint>
#include <span>
#include <vector>

// The passes that work on launches: schedule, allocate and verify. They see only what each reads and writes.
namespace hone::plan {

using BufferId = int;
constexpr BufferId kNoBuffer = -1;

// Scratch memory for one result, in one format.
struct Buffer {
  enum class Use : uint8_t {
    inner,
    input,   // filled before the step
    output,  // read after it
  };

  size_t bytes = 0;
  int memory = 0;  // which of the back end's memories
  int kind = 0;    // only buffers of one kind take each other's place
  Use use = Use::inner;
  size_t row_bytes = 0;  // for the back end
  size_t offset = 0;     // in its memory
};

// A back end derives its own launches from this.
struct Launch {
  std::vector<BufferId> reads;
  std::vector<BufferId> writes;
  int section = 0;       // launches stay in the order of their sections
  bool follows = false;  // it must come directly after the one before it
};

using Launches = std::span<const Launch* const>;

// For each launch, the earliest level that its inputs allow. Those of one level are independent.
std::vector<int> schedule(Launches launches, size_t buffers);

// Sets the offsets, so that buffers whose lifetimes do not meet share memory. Returns the bytes of each memory.
std::vector<size_t> allocate(Launches launches, std::span<Buffer> buffers);

// Throws if a launch reads what no earlier one has written, or what has been overwritten since.
void verify(Launches launches, std::span<const Buffer> buffers);

}  // namespace hone::plan
