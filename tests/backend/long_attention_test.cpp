// Attention at 64k positions, on the keys that integer kernels get wrong. The reference gets them unrounded.

#include <gtest/gtest.h>

#include <numeric>

#include "backend/cpu/kernel_cache.h"
#include "backend/cpu/kernels/attention.h"
#include "backend/cpu/kernels/workbench.h"
#include "backend/tiers.h"

namespace hone::cpu {
namespace {

constexpr int kSize = 256;
constexpr int kHeads = 8;
constexpr int kDepth = 65536;
constexpr op::Attention kOp{kHeads, 1, kSize, 1.0F / 16};

using Head = std::array<float, kSize>;

class LongAttention : public testing::TestWithParam<Tier> {
 protected:
  Head normal() {
    Head x;
    std::ranges::copy(normal_floats(kSize, random_), x.begin());
    return x;
  }

  // Every position gets one of a few thousand heads, which is quicker than drawing them all.
  template <class Draw>
  std::vector<Head> context(Draw draw) {
    std::vector<Head> drawn(4096);
    for (Head& head : drawn) head = draw();
    std::vector<Head> heads(kDepth);
    for (Head& head : heads) head = drawn[random_() % drawn.size()];
    return heads;
  }

  static double error(std::vector<Head>& queries, std::vector<Head>& keys, std::vector<Head>& values, int bits = 8) {
    const AttentionKernel kernel(GetParam(), kOp, bits);
    ThreadPool pool(2);
    const Variant variant =
        KernelCache(Compiler(GetParam())).load({{{&kernel, kernel.defaults(Workload::one)}}}, pool)[0];
    const Table cache(kDepth / abi::kPage, kernel.state_bytes());
    std::vector<char*> pages(kDepth / abi::kPage);
    for (int page = 0; page < std::ssize(pages); ++page) pages[page] = cache.rows().at<char>(page);
    const Table scratch(1, kernel.scratch_bytes(1024));
    const Table output = Table::floats(1, kHeads * kSize);

    AttentionBatch batch;
    const auto step = [&](int position, int count) {
      const auto rows = [&](Head& first, size_t stride) {
        return abi::Rows{reinterpret_cast<char*>(&first), abi::Size(stride)};
      };
      batch.plan({{{count, position, pages.data()}}}, kernel.division(variant, count, 2));
      if (count > 1) batch.waves.clear();  // only stores
      kernel.run(pool, variant, batch,
                 {.q = rows(queries[0], 0),
                  .k = rows(keys[position], sizeof(Head)),
                  .v = rows(values[position], sizeof(Head)),
                  .output = output.rows()},
                 scratch.rows().data);
    };
    for (int position = 0; position < kDepth; position += 1024) step(position, 1024);
    step(kDepth - 1, 1);

    const auto flat = [](std::vector<Head>& heads) { return In(heads[0].data(), heads.size() * kSize); };
    std::vector<float> expected(output[0].size());
    kOp.reference({{flat(queries), flat(keys), flat(values)}, expected});
    RelativeError error;
    error.add(output[0], expected);
    RecordProperty("error", std::to_string(error.value()));
    return error.value();
  }

  // Four channels of each key have this mean and deviation, and the rest deviation 1.
  double error_with_outliers(float mean, float deviation, int bits) {
    std::vector<Head> keys = context([&] {
      Head key = normal();
      for (const int channel : {3, 70, 71, 200}) key[channel] = mean + deviation * key[channel];
      return key;
    });
    std::vector<Head> values = context([&] { return normal(); });
    std::vector<Head> queries(kHeads);
    for (Head& query : queries) query = normal();
    return error(queries, keys, values, bits);
  }

  std::mt19937 random_;
};

TEST_P(LongAttention, KeysWithOutlierChannels) { EXPECT_LT(error_with_outliers(30, 10, 8), 0.08); }

// Which is why a plan gives such a layer 16 bits.
TEST_P(LongAttention, KeysWithBiasesInTheHundreds) {
  EXPECT_GT(error_with_outliers(200, 1, 8), 0.02);
  EXPECT_LT(error_with_outliers(200, 1, 16), 0.005);
}

// The tail holds a third of the mass, and its values lean one way, so dropping it would show.
TEST_P(LongAttention, OneKeyTwelveNatsAboveTheRest) {
  std::vector<Head> keys = context([&] { return normal(); });
  std::vector<Head> values = context([&] {
    Head value = normal();
    for (float& element : value) element += 1;
    return value;
  });
  const Head direction = normal();
  const float length = std::inner_product(direction.begin(), direction.end(), direction.begin(), 0.0F);
  std::ranges::transform(direction, keys[5].begin(), [&](float element) { return element * 12 / kOp.scale / length; });
  values[5] = normal();
  std::vector<Head> queries(kHeads, direction);
  EXPECT_LT(error(queries, keys, values), 0.02);
}

INSTANTIATE_TEST_SUITE_P(, LongAttention, testing::ValuesIn(contrasting_tiers()), tier_label);

}  // namespace
}  // namespace hone::cpu
