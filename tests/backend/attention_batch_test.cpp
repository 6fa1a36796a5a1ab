#include "backend/cpu/kernels/attention_batch.h"

#include <gmock/gmock.h>

namespace hone::cpu {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;

constexpr int kSegmentPages = abi::kSegment / abi::kPage;

TEST(AttentionBatch, SequencesReadSharedSegmentsTogether) {
  std::array<char, 200> memory{};
  std::vector<char*> a;
  std::vector<char*> b;
  for (int page = 0; page < 2 * kSegmentPages; ++page) {
    a.push_back(&memory[page]);
    b.push_back(&memory[page < kSegmentPages + 1 ? page : 100 + page]);
  }
  AttentionBatch batch;
  batch.plan({{{1, abi::kSegment + 500, a.data()}, {1, abi::kSegment + 300, b.data()}}}, 8);
  EXPECT_THAT(batch.items, ElementsAre(FieldsAre(0, 2, 0), FieldsAre(2, 1, 1), FieldsAre(3, 1, 1)));
  EXPECT_THAT(batch.split_rows, ElementsAre(0, 1));
}

TEST(AttentionBatch, ALongSpanIsCutByRowsAndStoredByPage) {
  std::array<char*, 3> pages{};
  AttentionBatch batch;
  batch.plan({{{100, 60, pages.data()}}}, 64);
  EXPECT_THAT(batch.items, ElementsAre(FieldsAre(0, 64, -1), FieldsAre(64, 36, -1)));
  EXPECT_THAT(batch.runs, ElementsAre(0, 4, 68, 100));
}

}  // namespace
}  // namespace hone::cpu
