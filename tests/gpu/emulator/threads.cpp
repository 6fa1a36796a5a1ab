// Each thread of a block is a fibre. It runs until it must meet others, and then hands over to the next.
#include <fmt/format.h>

#include <memory>

#include "machine.h"
#include "settings.h"
#include "toolchain.h"

// Saves the registers that a call preserves, and resumes another stack.
extern "C" void switch_stacks(void** save, void* resume);
asm(R"(
  .text
  .hidden switch_stacks
switch_stacks:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
)");

namespace emulator {
namespace {

constexpr size_t kStackWords = 16 * 1024 + 40;  // not a power of two, or all stacks would share their cache sets
constexpr int kHost = kMostThreads;
constexpr uint64_t kEnd = 0;  // the path of a thread that has ended

struct {
  const Grid* grid = nullptr;
  std::array<int, 3> block{};
  int thread = kHost;
  int threads = 0;  // that the block has left
  std::unique_ptr<void*[]> stacks = std::make_unique_for_overwrite<void*[]>(kStackWords * kMostThreads);
  std::array<void*, kMostThreads + 1> paused{};  // stack pointers
  uint64_t warp_path = 0;                        // where the warp's first lane stopped
  uint64_t block_path = 0;                       // and where the block's first thread did
  std::array<void*, kLanes> operands{};
  bool matrices_work = true;
  std::string fault;
} state;

void hand_over(int next) {
  const int current = state.thread;
  state.thread = next;
  switch_stacks(&state.paused[current], state.paused[next]);
}

void follow(bool leads, uint64_t& leader, uint64_t path, const char* group) {
  if (leads) leader = path;
  if (path == leader) return;
  fault(fmt::format("divergence: the first thread of the {} {}", group,
                    leader == kEnd ? "has ended"
                    : path == kEnd ? "is waiting for one that has ended"
                                   : "is waiting elsewhere"));
}

void stop_with_block(uint64_t path) {
  follow(state.thread % kLanes == 0, state.warp_path, path, "warp");
  follow(state.thread == 0, state.block_path, path, "block");
  if (state.thread + 1 < state.threads) return hand_over(state.thread + 1);
  tally.barriers += path != kEnd ? 1 : 0;
  order_block();
  hand_over(path == kEnd ? kHost : 0);
}

void thread_main() {
  state.grid->entry(state.grid->arguments);
  stop_with_block(kEnd);
}

void run_block() {
  for (int thread = 0; thread < state.grid->threads; ++thread) {
    // Six registers, where to start, and a return address of 0, which ends any walk of the stack.
    void** frame = &state.stacks[(thread + 1) * kStackWords - 8];
    std::fill_n(frame, 8, nullptr);
    frame[6] = reinterpret_cast<void*>(&thread_main);
    state.paused[thread] = frame;
  }
  state.threads = state.grid->threads;
  begin_block();
  hand_over(0);
}

}  // namespace

std::string run(const Grid& grid) {
  if (grid.threads % kLanes != 0) return "a block is not a whole number of warps";
  state.grid = &grid;
  state.matrices_work = !fails_with("matrices");
  state.fault.clear();
  ++tally.launches;
  begin_launch(grid);
  auto& [x, y, z] = state.block;
  for (z = 0; z < grid.blocks[2]; ++z) {
    for (y = 0; y < grid.blocks[1]; ++y) {
      for (x = 0; x < grid.blocks[0]; ++x) {
        run_block();
        if (!state.fault.empty()) return state.fault;
      }
    }
  }
  return !grid.overlaps || launch_was_awaited() ? "" : "no thread of a launch called await_inputs()";
}

bool matrices_work() { return state.matrices_work; }
int thread() { return state.thread; }
int block(int axis) { return state.block[axis]; }

void fault(const std::string& what) {
  state.fault = fmt::format("{}, in thread {} of block ({}, {}, {}){}", what, state.thread, block(0), block(1),
                            block(2), source_lines(reinterpret_cast<void*>(state.grid->entry)));
  hand_over(kHost);
  __builtin_unreachable();
}

void keep_threads(int threads) { state.threads = threads; }
void meet_block(uint64_t path) { stop_with_block(path); }

void meet_warp(uint64_t path, void* operands, void (*combine)(std::span<void* const, kLanes>)) {
  const int lane = state.thread % kLanes;
  follow(lane == 0, state.warp_path, path, "warp");
  state.operands[lane] = operands;
  if (lane + 1 < kLanes) return hand_over(state.thread + 1);
  combine(state.operands);
  hand_over(state.thread - lane);
}

}  // namespace emulator

extern "C" [[gnu::visibility("default")]] const emulator::Tally* emulator_tally() { return &emulator::tally; }

// Where Clang's own checks lead.
extern "C" [[gnu::visibility("default")]] void emulator_trap() {
  emulator::fault("an index out of bounds, a shift that is too far, or a division by zero");
}
