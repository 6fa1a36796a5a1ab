#include "backend/cpu/kernels/attention_batch.h"

#include <algorithm>

namespace hone::cpu {
namespace {

constexpr int kLongestSplitSpan = 64;  // rows
constexpr int kRun = 16;               // rows that one thread stores: their keys share cache lines

}  // namespace

void AttentionBatch::plan(std::span<const PagedSpan> spans, const Division& division) {
  shape_ = {.kv_heads = division.kv_heads, .window = division.window, .blocks = division.blocks};
  item_rows_ = division.item_rows;
  rows.clear();
  runs.clear();
  order.clear();
  items.clear();
  split_rows.clear();

  for (const PagedSpan& span : spans) {
    const bool whole = span.is_image && division.whole_images;
    const bool split = !whole && span.count <= kLongestSplitSpan && std::ssize(split_rows) + span.count <= kSlots / 2;
    const size_t first = order.size();
    for (int position = span.position; position < span.position + span.count; ++position) {
      const auto row = static_cast<int>(rows.size());
      if (position == span.position || position % kRun == 0) runs.push_back(row);
      rows.push_back({span.pages, position, -1, whole ? span.position + span.count - 1 - position : 0});
      (split ? split_rows : order).push_back(row);
    }
    add_items(first, -1);
  }
  runs.push_back(static_cast<int>(rows.size()));

  int segments = 1;
  for (const int row : split_rows) segments = std::max(segments, segments_of(row));
  wave_segments = std::min(segments, kSlots / std::max(1, static_cast<int>(split_rows.size())) - 1);
  for (int index = 0; const int row : split_rows) rows[row].partials = index++ * (wave_segments + 1);
  waves.assign(1, 0);
  for (int index = 1; index <= segments; ++index) {
    add_segments(index - 1);
    if (index % wave_segments == 0 || index == segments) waves.push_back(static_cast<int>(items.size()));
  }
}

int AttentionBatch::segments_of(int row) const {
  return shape_.segment_of(shape_.kept(rows[row].position)) + 1 - shape_.first_segment(rows[row].position);
}

// Whether one row's pages in a segment begin with all of the other's.
bool AttentionBatch::read_together(const abi::AttentionRow& a, const abi::AttentionRow& b, int segment) const {
  if (shape_.first_segment(a.position) != shape_.first_segment(b.position)) return false;
  if (shape_.drops(a.position) || shape_.drops(b.position)) return a.pages == b.pages && a.position == b.position;
  if (a.pages == b.pages) return true;
  const int first = shape_.segment_start(segment) / abi::kPage;
  const int end = std::min(shape_.segment_start(segment + 1) - 1, std::max(a.position, b.position)) / abi::kPage + 1;
  return shape_.window == 0 && std::min(a.position, b.position) / abi::kPage + 1 >= end &&
         std::equal(a.pages + first, a.pages + end, b.pages + first);
}

// Makes items of the rows in `order` from `first` on. One that has blocks of its own is alone.
void AttentionBatch::add_items(size_t first, int segment) {
  const auto end = static_cast<int>(order.size());
  for (auto i = static_cast<int>(first); i < end; i += items.back().count) {
    int count = std::min(item_rows_, end - i);
    while (count > 1 && shape_.drops(rows[order[i + count - 1]].position)) --count;
    items.push_back({i, count, segment});
  }
}

// Each split row's segment that has this many of its own before it.
void AttentionBatch::add_segments(int index) {
  waiting_.clear();
  std::ranges::copy_if(split_rows, std::back_inserter(waiting_), [&](int row) { return segments_of(row) > index; });
  while (!waiting_.empty()) {
    const abi::AttentionRow leader = rows[waiting_.front()];
    const int segment = shape_.first_segment(leader.position) + index;
    const size_t first = order.size();
    std::erase_if(waiting_, [&](int row) {
      const bool joins = read_together(leader, rows[row], segment);
      if (joins) order.push_back(row);
      return joins;
    });
    add_items(first, segment);
  }
}

}  // namespace hone::cpu
