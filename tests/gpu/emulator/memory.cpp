// Each word remembers its last write and the reads since, with the time by a clock that ticks whenever a launch or a
// block begins, or threads synchronise. That is enough to say whether they must have come before another access.
#include <fmt/format.h>

#include <algorithm>
#include <bitset>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "access.h"
#include "machine.h"

namespace emulator {
namespace {

enum class Kind : uint8_t { plain, atomic, copying };
enum class By : uint8_t { thread, warp, block, grid };  // one thread, or several of its warp, block or grid

// All zeros if there has been none.
struct Touch {
  uint32_t time;
  uint16_t thread;
  By by;
  Kind kind;
  uint8_t bytes;  // a mask
};

struct History {
  Touch write;
  Touch read;
};

struct Free {
  void operator()(void* memory) const { std::free(memory); }
};

struct Allocation {
  std::byte* bytes = nullptr;
  size_t size = 0;
  const void* owner = nullptr;
  std::unique_ptr<History[], Free> words;  // from the first time that a kernel writes to it
  std::unique_ptr<std::byte[], Free> owned;
};

// An address is an allocation's number and an offset, which starts just short of a carry out of 32 bits.
constexpr int kOffsetBits = 36;
constexpr uint64_t kFirstOffset = (uint64_t{1} << 32) - 256;
constexpr int kSharedBytes = 256 * 1024;

std::vector<Allocation> allocations(1);

struct {
  const Grid* grid = nullptr;
  uint32_t now = 0;
  uint32_t previous_launch = 0;  // when each began, or last happened
  uint32_t launch = 0;
  uint32_t block = 0;
  uint32_t barrier = 0;
  uint32_t published = 0;                // the block comes after all earlier accesses,
  uint32_t acquired = 0;                 // and after these from its next barrier on
  std::map<uint64_t, uint32_t> counted;  // when each counter last rose
  std::array<uint32_t, kMostThreads / kLanes> warp_barrier{};
  std::bitset<kMostThreads> awaited;
  bool any_awaited = false;
  std::array<std::vector<int>, kMostThreads> copying;  // words of shared memory
} state;

alignas(16) std::byte shared[kSharedBytes];
History shared_words[kSharedBytes / 4];

uint64_t offset_of(uint64_t address) { return address % (uint64_t{1} << kOffsetBits) - kFirstOffset; }

Allocation* find(uint64_t address, size_t bytes, const void* owner) {
  if (address >> kOffsetBits >= allocations.size()) return nullptr;
  Allocation& found = allocations[address >> kOffsetBits];
  const uint64_t offset = offset_of(address);
  return found.owner == owner && offset <= found.size && bytes <= found.size - offset ? &found : nullptr;
}

bool came_before(Touch earlier, Touch touch) {
  if (earlier.time < std::max(state.launch, state.published)) return true;
  if (earlier.time < state.block || earlier.by == By::grid) return false;
  if (earlier.time < state.barrier) return true;
  if (earlier.by == By::block || earlier.thread / kLanes != touch.thread / kLanes) return false;
  return earlier.time < state.warp_barrier[touch.thread / kLanes] ||
         (earlier.by == By::thread && earlier.thread == touch.thread);
}

// One record for two accesses that need no order.
Touch merge(Touch earlier, Touch touch) {
  if (earlier.bytes != touch.bytes || came_before(earlier, touch)) return touch;
  const By apart = earlier.time < state.block                         ? By::grid
                   : earlier.thread / kLanes != touch.thread / kLanes ? By::block
                                                                      : By::warp;
  touch.by = std::max(earlier.by, apart);
  return touch;
}

struct Place {
  const char* space;
  uint64_t offset;
};

[[noreturn]] void race(Touch earlier, const char* they, const char* we, Place place) {
  const std::string who = earlier.time < state.block || earlier.by == By::grid ? "another block"
                          : earlier.by == By::thread ? fmt::format("thread {}", earlier.thread)
                                                     : "another thread";
  fault(fmt::format("a race: a {} of {} memory at {}, which {} {}", we, place.space, place.offset, who, they));
}

Touch touch_now(uint64_t offset, int size, Kind kind = Kind::plain) {
  return {state.now, static_cast<uint16_t>(thread()), By::thread, kind,
          static_cast<uint8_t>(size >= 4 ? 15 : ((1 << size) - 1) << offset % 4)};
}

bool conflicts(Touch earlier, Touch touch) {
  return (earlier.bytes & touch.bytes) != 0 && !came_before(earlier, touch);
}

void check_copy_is_done(Touch write, Place place) {
  if (write.kind == Kind::copying && write.time >= state.block) race(write, "has not awaited a copy to", "use", place);
}

void note_read(History& word, Touch touch, Place place) {
  check_copy_is_done(word.write, place);
  if (conflicts(word.write, touch)) race(word.write, "writes", "read", place);
  word.read = merge(word.read, touch);
}

// Threads may write the same value to one word in any order.
void note_write(History& word, Touch touch, bool changes, Place place) {
  check_copy_is_done(word.write, place);
  const bool both_atomic = touch.kind == Kind::atomic && word.write.kind == Kind::atomic;
  if (changes && !both_atomic && conflicts(word.write, touch)) race(word.write, "writes", "write", place);
  if (conflicts(word.read, touch)) race(word.read, "reads", "write", place);
  word.write = both_atomic ? merge(word.write, touch) : touch;
}

Allocation& global_allocation(uint64_t address, int size) {
  Allocation* allocation = find(address, size, state.grid->owner);
  if (allocation == nullptr) {
    const size_t number = address >> kOffsetBits;
    fault(fmt::format("out of bounds: {} bytes at {} in an allocation of {}", size,
                      static_cast<int64_t>(offset_of(address)),
                      number < allocations.size() ? allocations[number].size : 0));
  }
  if ((address & (size - 1)) != 0) fault(fmt::format("misaligned: {} bytes at {}", size, offset_of(address)));
  return *allocation;
}

bool runs_early() { return state.grid->overlaps && !state.awaited[thread()]; }

// Returns the words' histories. Those of earlier blocks are forgotten.
std::span<History> shared_range(int offset, int size) {
  if (offset < 0 || offset > state.grid->shared_bytes - size) {
    fault(fmt::format("out of bounds: {} bytes at {} in shared memory of {}", size, offset, state.grid->shared_bytes));
  }
  if ((offset & (size - 1)) != 0) fault(fmt::format("misaligned: {} bytes at {} in shared memory", size, offset));
  const std::span<History> words(&shared_words[offset / 4], (size + 3) / 4);
  for (History& word : words) {
    if (word.write.time < state.block) word = {};
  }
  return words;
}

void check_is_written(const History& word, int offset) {
  if (word.write.time == 0) fault(fmt::format("a read of shared memory at {}, which nothing has written yet", offset));
}

// Returns whether that may change them.
bool put(std::byte* bytes, const void* value, int size) {
  if (value == nullptr) return true;
  const bool changes = std::memcmp(bytes, value, size) != 0;
  std::memcpy(bytes, value, size);
  return changes;
}

void* put_shared(int offset, const void* value, int size, Kind kind) {
  const std::span<History> words = shared_range(offset, size);
  const Touch touch = touch_now(offset, size, kind);
  const bool changes = put(&shared[offset], value, size);
  for (History& word : words) note_write(word, touch, changes, {"shared", static_cast<uint64_t>(offset)});
  return &shared[offset];
}

}  // namespace

uint64_t adopt(std::span<std::byte> bytes, const void* owner) {
  allocations.push_back({bytes.data(), bytes.size(), owner});
  return ((allocations.size() - 1) << kOffsetBits) + kFirstOffset;
}

uint64_t allocate(size_t bytes, const void* owner) {
  auto* fresh = static_cast<std::byte*>(std::aligned_alloc(256, (bytes + 255) / 256 * 256));
  std::memset(fresh, 0xff, bytes);
  const uint64_t address = adopt({fresh, bytes}, owner);
  allocations.back().owned.reset(fresh);
  return address;
}

size_t release(uint64_t address) { return std::exchange(allocations.at(address >> kOffsetBits), {}).size; }

std::byte* host_bytes(uint64_t address, size_t bytes, const void* owner) {
  const Allocation* allocation = find(address, bytes, owner);
  return allocation == nullptr ? nullptr : &allocation->bytes[offset_of(address)];
}

void begin_launch(const Grid& grid) {
  state.grid = &grid;
  // The last block of a chain has waited for all its earlier links.
  state.previous_launch = std::max(std::exchange(state.launch, ++state.now), state.acquired);
  state.any_awaited = false;
}

void begin_block() {
  state.block = state.barrier = ++state.now;
  state.published = state.acquired = 0;
  state.awaited.reset();
  for (int thread = 0; thread < state.grid->threads; ++thread) state.copying[thread].clear();
}

void order_block() {
  state.barrier = ++state.now;
  state.published = state.acquired;
}

void order_warp() { state.warp_barrier[thread() / kLanes] = ++state.now; }
void await_launch() { state.awaited[thread()] = state.any_awaited = true; }
bool launch_was_awaited() { return state.any_awaited; }

const void* read_global(unsigned long long address, int size) {
  const Allocation& allocation = global_allocation(address, size);
  const uint64_t offset = offset_of(address);
  if (allocation.words) {
    const Touch touch = touch_now(offset, size);
    const bool early = runs_early();
    for (History& word : std::span(&allocation.words[offset / 4], (size + 3) / 4)) {
      if (early && word.write.time >= state.previous_launch) fault("a read of an input before await_inputs()");
      note_read(word, touch, {"global", offset});
    }
  } else {
    tally.constant_bytes += size;
  }
  return &allocation.bytes[offset];
}

void* write_global(unsigned long long address, const void* value, int size) {
  Allocation& allocation = global_allocation(address, size);
  if (runs_early()) fault("a write before await_inputs()");
  if (!allocation.words) {
    allocation.words.reset(static_cast<History*>(std::calloc(allocation.size / 4 + 1, sizeof(History))));
  }
  const uint64_t offset = offset_of(address);
  const Touch touch = touch_now(offset, size);
  tally.written_bytes += size;
  const bool changes = put(&allocation.bytes[offset], value, size);
  for (History& word : std::span(&allocation.words[offset / 4], (size + 3) / 4)) {
    note_write(word, touch, changes, {"global", offset});
  }
  return &allocation.bytes[offset];
}

const void* read_shared(int offset, int size) {
  const Touch touch = touch_now(offset, size);
  for (History& word : shared_range(offset, size)) {
    check_is_written(word, offset);
    note_read(word, touch, {"shared", static_cast<uint64_t>(offset)});
  }
  return &shared[offset];
}

void* write_shared(int offset, const void* value, int size) { return put_shared(offset, value, size, Kind::plain); }

namespace {

unsigned& counter_at(uint64_t address) {
  return *reinterpret_cast<unsigned*>(&global_allocation(address, 4).bytes[offset_of(address)]);
}

}  // namespace

unsigned increment_counter(uint64_t address) {
  state.counted[address] = ++state.now;
  return counter_at(address)++;
}

void await_counter(uint64_t address, unsigned count) {
  if (counter_at(address) != count)
    fault(fmt::format("a block waits for {} others, and {} have ended", count, counter_at(address)));
  state.acquired = std::max(state.acquired, state.counted[address]);
}

void reset_counter(uint64_t address) {
  state.counted.erase(address);
  counter_at(address) = 0;
}

unsigned increment_shared(int offset) {
  check_is_written(shared_range(offset, 4)[0], offset);
  unsigned value = 0;
  std::memcpy(&value, &shared[offset], 4);
  ++value;
  put_shared(offset, &value, 4, Kind::atomic);
  return value - 1;
}

void start_copy(int offset, uint64_t address, int size) {
  put_shared(offset, read_global(address, size), size, Kind::copying);
  for (int word = 0; word < size / 4; ++word) state.copying[thread()].push_back(offset / 4 + word);
}

void finish_copies() {
  for (const int word : state.copying[thread()]) shared_words[word].write = touch_now(0, 4);
  state.copying[thread()].clear();
}

}  // namespace emulator
