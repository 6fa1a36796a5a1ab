#include "backend/cpu/kernels/attention_batch.h"

#include <algorithm>

#include "tune/settings.h"

namespace hone::cpu {
namespace {

constexpr int kSegmentPages = abi::kSegment / abi::kPage;

int segments_of(const abi::AttentionRow& row) { return row.position / abi::kSegment + 1; }

// Whether one row's pages in a segment begin with all of the other's.
bool same_pages(const abi::AttentionRow& a, const abi::AttentionRow& b, int segment) {
  const int first = segment * kSegmentPages;
  const int end = std::min(first + kSegmentPages, std::max(a.position, b.position) / abi::kPage + 1);
  if (a.pages == b.pages) return true;
  return std::min(a.position, b.position) / abi::kPage + 1 >= end &&
         std::equal(a.pages + first, a.pages + end, b.pages + first);
}

}  // namespace

void AttentionBatch::plan(std::span<const PagedSpan> spans, int item_rows, bool windowed) {
  rows.clear();
  runs.clear();
  order.clear();
  items.clear();
  split_rows.clear();

  int slots = 0;
  int segments = 0;
  for (const PagedSpan& span : spans) {
    const int needed = segments_of({.position = span.position + span.count - 1});
    const bool split = !windowed && span.count <= kFewTokens && slots + span.count * needed <= kSlots;
    const size_t first = order.size();
    for (int position = span.position; position < span.position + span.count; ++position) {
      const auto row = static_cast<int>(rows.size());
      if (position == span.position || position % abi::kPage == 0) runs.push_back(row);
      rows.push_back({span.pages, position, split ? slots : -1});
      (split ? split_rows : order).push_back(row);
      if (split) slots += needed;
    }
    add_items(first, item_rows, -1);
    if (split) segments = std::max(segments, needed);
  }
  runs.push_back(static_cast<int>(rows.size()));
  for (int segment = 0; segment < segments; ++segment) add_segment(segment, item_rows);
}

// Makes items of the rows in `order` from `first` on.
void AttentionBatch::add_items(size_t first, int item_rows, int segment) {
  const auto end = static_cast<int>(order.size());
  for (auto i = static_cast<int>(first); i < end; i += item_rows)
    items.push_back({i, std::min(item_rows, end - i), segment});
}

void AttentionBatch::add_segment(int segment, int item_rows) {
  waiting_.clear();
  std::ranges::copy_if(split_rows, std::back_inserter(waiting_),
                       [&](int row) { return segments_of(rows[row]) > segment; });
  while (!waiting_.empty()) {
    const abi::AttentionRow leader = rows[waiting_.front()];
    const size_t first = order.size();
    std::erase_if(waiting_, [&](int row) {
      const bool joins = same_pages(leader, rows[row], segment);
      if (joins) order.push_back(row);
      return joins;
    });
    add_items(first, item_rows, segment);
  }
}

}  // namespace hone::cpu
