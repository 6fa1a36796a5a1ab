#pragma once

#include <array>
#include <cstdint>

#include "device/gpu.h"

// What the host tells kernels about a step. source/tables.h reads the same records.
namespace hone::op {
struct Attention;
}

namespace hone::gpu {

struct TokenRecord {
  Address page = 0;   // of the KV cache
  int32_t place = 0;  // in the page
  // Attention leaves its results in `splits` slots, `slot_stride` apart.
  int32_t slot = 0;
  int32_t splits = 0;
  int32_t slot_stride = 0;
  int32_t position = 0;
  int32_t pages = 0;  // as in a SplitRecord
};

struct SequenceRecord {
  Address state = 0;  // recurrent
  int32_t row = 0;
  uint16_t tokens = 0;
  uint16_t drafted = 0;  // of those; the state is stored as it is before them
};

// Split-KV. A split is one block's work in attention: some tokens of one sequence, and a range of their KV pages.
struct SplitRecord {
  int32_t row = 0;
  int32_t tokens = 0;  // 0 for no work
  int32_t position = 0;
  int32_t slot = 0;
  int32_t first_page = 0;
  int32_t last_page = 0;
  int32_t pages = 0;  // where the sequence's page 0 is in their table, or would be
  int32_t reach = 0;  // one past the chunk's last position, if its tokens look ahead; or else 0
};

// One of a token's experts.
struct ChoiceRecord {
  static constexpr uint32_t kForCpu = 1U << 31;  // in the host's copy

  uint32_t expert = 0;
  float weight = 0;
};

// A cached expert's place is its address, or 0 if only the CPU can compute it. These mark an address in main memory.
constexpr Address kOverBus = 1;    // the device reads it from there
constexpr Address kEitherWay = 2;  // that, or the CPU takes it, as the token's other choices decide

// The lengths of the tables, and of the longest chunk. A page's record is its address; an output's or a draft's, its
// row. Attention with a window has its own records of tokens and splits. An expert's record is its address in the
// expert cache, or 0.
enum class Count : uint8_t {
  tokens,
  sequences,
  splits,
  pages,
  outputs,
  drafts,
  window_tokens,
  window_splits,
  experts,
  longest
};
constexpr int kTables = 9;
constexpr std::array<int, kTables> kRecordBytes{sizeof(TokenRecord), sizeof(SequenceRecord), sizeof(SplitRecord),
                                                sizeof(Address),     sizeof(int32_t),        sizeof(int32_t),
                                                sizeof(TokenRecord), sizeof(SplitRecord),    sizeof(Address)};

constexpr int kMostPages = 1 << 18;    // of all a step's sequences
constexpr int kSpareSplits = 1 << 14;  // beyond one for each token

struct Counts : std::array<int, kTables + 1> {
  int& operator[](Count count) { return data()[static_cast<int>(count)]; }
  int operator[](Count count) const { return data()[static_cast<int>(count)]; }
};

// How an attention kernel wants a step cut into splits.
struct SplitPolicy {
  int tokens = 0;  // the most in one; 0 if the kernel is not attention
  int splits = 0;  // enough to fill the device
  int least_pages = 0;
  int slots = 0;  // that there is room for
  int window = 0;
  // The loads, as load_of gives them, of reading a page, and of multiplying it for one token. The larger counts.
  double page_load = 0;
  double token_load = 0;
  int pass_pages = 0;                 // the most that the splits of one launch may read
  const op::Attention* op = nullptr;  // for its mask
};

}  // namespace hone::gpu
