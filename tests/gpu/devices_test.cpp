// The CUDA and Metal devices, real and emulated.

#include <cstring>
#include <numeric>
#include <thread>

#include "base/numbers.h"
#include "device/errors.h"
#include "gpu/with_card.h"

namespace hone::gpu {
namespace {

class Devices : public WithCard, public testing::WithParamInterface<const char*> {
  void SetUp() override { OPEN_OR_SKIP(card_, GetParam()); }
};

TEST_P(Devices, MovesBytes) {
  Words expected(3 * kMiB + 5);  // more than is staged at once
  std::iota(expected.begin(), expected.end(), 1);
  const auto memory = holding(expected);
  const auto small = card_->allocate(40, Place::host);
  EXPECT_EQ((memory->address | small->address) % 256, 0);
  card_->copy(*small, 0, *memory, 400, 40);
  EXPECT_EQ(std::memcmp(small->host, &expected[100], 40), 0);
  card_->copy(*memory, 8, *small, 4, 12);
  std::copy_n(&expected[101], 3, &expected[2]);
  card_->zero(*memory, 1000, 20);
  std::fill_n(&expected[250], 5, 0);
  EXPECT_TRUE(contents(*memory) == expected);
}

TEST_P(Devices, ReplaysLaunchesInOrderWithAllTheirArguments) {
  const auto module = kernel("await_inputs(); store_word(at, load_word(at) * uint(ARGUMENT(63) >> 32) + t);", 0, 64);
  Words expected(24 * kThreads, 1);
  const auto memory = holding(expected);
  std::vector<Launch> launches;
  for (const uint64_t factor : {3, 5}) {
    launches.push_back({module.get(), {2, 3, 4}, std::vector(kMostArguments, factor << 32)});
    launches.back().arguments[0] = memory->address;
  }
  const auto recording = card_->record(launches);
  card_->replay(*recording);
  card_->run(launches);
  card_->replay(*recording);
  for (size_t i = 0; i < expected.size(); ++i) {
    for (const uint32_t factor : {3, 5, 3, 5, 3, 5}) expected[i] = expected[i] * factor + i % kThreads;
  }
  EXPECT_EQ(contents(*memory), expected);
}

TEST_P(Devices, GivesKernelsAllItsSharedMemoryAndTheHosts) {
  const int most = card_->properties().shared_bytes;
  const auto module = kernel(
      fmt::format("store_shared_word({0} - 4 * t, t); barrier(); store_word(at, shared_word({0} - 4 * (t ^ 33)));",
                  most - 4),
      most);
  const auto memory = card_->allocate(4 * kThreads, Place::host);
  run(*module, *memory);
  for (uint32_t t = 0; t < kThreads; ++t) EXPECT_EQ(reinterpret_cast<uint32_t*>(memory->host)[t], t ^ 33);
}

TEST_P(Devices, ServesSeveralThreads) {
  const auto module = kernel(kIncrement);
  std::array<std::jthread, 3> threads;
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      const auto memory = holding(Words(kThreads, 7));
      for (int i = 0; i < 10; ++i) card_->replay(*card_->record({{{module.get(), {1, 1, 1}, {memory->address}}}}));
      EXPECT_EQ(contents(*memory), Words(kThreads, 17));
    });
  }
}

TEST_P(Devices, OutlivesRefusals) {
  const auto module = kernel(kIncrement);
  const auto memory = holding(Words(kThreads));
  const Launch too_tall[] = {{module.get(), {1, 70000, 1}, {memory->address}}};
  EXPECT_THAT([&] { kernel("undeclared();"); }, ThrowsMessage<CompileError>(HasSubstr("undeclared")));
  EXPECT_THAT([&] { kernel("", 1 << 20); }, throws("shared memory"));
  EXPECT_THAT([&] { (void)card_->load("not a kernel", kThreads, 0); }, throws("a kernel"));
  EXPECT_THAT([&] { (void)card_->allocate(card_->properties().memory + kGiB, Place::device); },
              throws("out of memory"));
  EXPECT_THAT([&] { card_->zero(*memory, 4 * kThreads, 4); }, throws("outside"));
  if (card_->properties().api == Api::cuda) {
    EXPECT_THAT([&] { card_->run(too_tall); }, throws("cannot launch"));
    EXPECT_THAT([&] { (void)card_->record(too_tall); }, throws("cannot record"));
  }
  run(*module, *memory);
  EXPECT_EQ(contents(*memory), Words(kThreads, 1));
}

INSTANTIATE_TEST_SUITE_P(, Devices, testing::Values("Emulated", "Cuda", "MetalDouble", "Metal"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace hone::gpu
