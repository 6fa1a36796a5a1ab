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
  bool is_image = false;
};

// How a step's attention is divided between threads. A long span gives items of several rows, each over its whole
// context. A short span is split by segment instead (split-KV), and its rows join those of other sequences that have
// the same KV pages there, so that a common prefix is read once. Partial results wait in slots until they are merged.
// Where they would not all fit, the segments are taken in several waves.
class AttentionBatch {
 public:
  static constexpr int kSlots = 1024;

  struct Division {
    int kv_heads = 0;
    int window = 0;
    int item_rows = 0;
    bool whole_images = false;  // an image's tokens see each other
    int blocks = 0;             // that an indexer keeps
    bool operator==(const Division&) const = default;
  };

  void plan(std::span<const PagedSpan> spans, const Division& division);

  std::vector<abi::AttentionRow> rows;
  std::vector<int> runs;
  std::vector<int> order;
  std::vector<abi::AttentionItem> items;
  std::vector<int> waves;  // items [waves[i], waves[i + 1]) are one wave
  int wave_segments = 0;
  std::vector<int> split_rows;

 private:
  [[nodiscard]] int segments_of(int row) const;
  [[nodiscard]] bool read_together(const abi::AttentionRow& a, const abi::AttentionRow& b, int segment) const;
  void add_items(size_t first, int segment);
  void add_segments(int index);

  abi::AttentionShape shape_;  // only what places the segments
  int item_rows_ = 0;
  std::vector<int> waiting_;
};

}  // namespace hone::cpu
