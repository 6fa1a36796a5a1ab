#include "backend/cpu/kernels/attention_batch.h"

#include <gmock/gmock.h>

namespace hone::cpu {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;

constexpr abi::AttentionShape kShape{.kv_heads = 2};

TEST(AttentionBatch, SegmentsFollowOneAnother) {
  for (int position = 0; position < 1 << 18; position += abi::kPage) {
    const int segment = kShape.segment_of(position);
    ASSERT_LE(kShape.segment_start(segment), position);
    ASSERT_GT(kShape.segment_start(segment + 1), position);
  }
}

TEST(AttentionBatch, SequencesReadSharedSegmentsTogether) {
  const int length = kShape.segment_start(1);
  std::array<char, 200> memory{};
  std::vector<char*> a;
  std::vector<char*> b;
  for (int page = 0; page < 2 * length / abi::kPage; ++page) {
    a.push_back(&memory[page]);
    b.push_back(&memory[page < length / abi::kPage + 1 ? page : 100 + page]);
  }
  AttentionBatch batch;
  batch.plan({{{1, length + 200, a.data()}, {1, length + 100, b.data()}}}, {2, 0, 8});
  EXPECT_THAT(batch.items, ElementsAre(FieldsAre(0, 2, 0), FieldsAre(2, 1, 1), FieldsAre(3, 1, 1)));
  EXPECT_THAT(batch.split_rows, ElementsAre(0, 1));
}

TEST(AttentionBatch, ALongSpanIsCutByRowsAndStoredInRuns) {
  std::array<char*, 3> pages{};
  AttentionBatch batch;
  batch.plan({{{70, 60, pages.data()}}}, {2, 0, 64});
  EXPECT_THAT(batch.items, ElementsAre(FieldsAre(0, 64, -1), FieldsAre(64, 6, -1)));
  EXPECT_THAT(batch.runs, ElementsAre(0, 4, 20, 36, 52, 68, 70));
}

TEST(AttentionBatch, AWindowIsSplitToo) {
  std::vector<char*> pages(200);
  AttentionBatch batch;
  batch.plan({{{1, 10000, pages.data()}}}, {2, 1024, 8});
  EXPECT_EQ(batch.items.size(), 5);
}

TEST(AttentionBatch, MoreSegmentsThanSlotsGoInWaves) {
  constexpr int kDepth = 200000;
  std::vector<char*> pages(kDepth / abi::kPage + 2);
  AttentionBatch batch;
  batch.plan({{{32, kDepth, pages.data()}}}, {2, 0, 8});
  EXPECT_EQ(batch.split_rows.size(), 32);
  EXPECT_GT(batch.waves.size(), 3);
  EXPECT_LE(batch.rows.back().partials + batch.wave_segments + 1, AttentionBatch::kSlots);
}

}  // namespace
}  // namespace hone::cpu
