#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "backend/cpu/source/abi.h"

namespace hone::cpu {

// Consecutive rows of a step that continue one sequence.
struct PagedSpan {
  int count = 0;
  int position = 0;  // of the first
  char* const* pages = nullptr;
};

// How a step's attention is divided between threads. A long span, or one with a sliding window, gives items of several
// rows, each over its whole context. A short span is split by segment instead (split-KV), and its rows join those of
// other sequences that have the same KV pages there, so that a common prefix is read once.
class AttentionBatch {
 public:
  static constexpr int kSlots = 1024;  // for the partial results of split rows

  void plan(std::span<const PagedSpan> spans, int item_rows, bool windowed = false);

  std::vector<abi::AttentionRow> rows;
  std::vector<int> runs;
  std::vector<int> order;
  std::vector<abi::AttentionItem> items;
  std::vector<int> split_rows;

 private:
  void add_items(size_t first, int item_rows, int segment);
  void add_segment(int segment, int item_rows);

  std::vector<int> waiting_;
};

}  // namespace hone::cpu
