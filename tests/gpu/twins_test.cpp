// Holds each wrapper in ptx.h, on a card, to its twin. The twins are linked in, so this needs no compiler but NVRTC.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <random>

#include "backend/sources.h"
#include "gpu/cards.h"
#include "gpu/emulator/machine.h"
#include "gpu/emulator/twins.h"

#define THREADS 64
#define ARGUMENTS 2
#include "backend/gpu/source/cuda.h"
// The prelude comes first.
#include "gpu/wrappers.h"

namespace hone::gpu {
namespace {

constexpr std::string_view kSource =
#include "wrappers.inc"
    ;
constexpr std::array kBlocks{2, 2, 16};
constexpr int kSharedBytes = 8192;
constexpr size_t kAllThreads = size_t{64} * THREADS;
constexpr size_t kResultWords = 64;

using Numbers = std::vector<uint32_t>;

Numbers by_twins(const Numbers& input) {
  Numbers results(kAllThreads * kResultWords);
  const void* owner = &results;
  const Arguments arguments{emulator::allocate(4 * input.size(), owner), emulator::allocate(4 * results.size(), owner)};
  std::memcpy(emulator::host_bytes(arguments.values[0], 0, owner), input.data(), 4 * input.size());
  const auto entry = [](const void* given) { hone_kernel(*static_cast<const Arguments*>(given)); };
  EXPECT_EQ(emulator::run({entry, &arguments, kBlocks, THREADS, kSharedBytes, owner}), "");
  std::memcpy(results.data(), emulator::host_bytes(arguments.values[1], 0, owner), 4 * results.size());
  for (const uint64_t address : arguments.values) emulator::release(address);
  return results;
}

Numbers by_card(Device& card, const Numbers& input, std::string_view defines) {
  const std::string text =
      fmt::format("{}#define THREADS {}\n#define ARGUMENTS 2\n#include \"cuda.h\"\n{}", defines, THREADS, kSource);
  const auto module = card.load(card.compile(expand_includes(text, "gpu")), THREADS, kSharedBytes);
  Numbers results(kAllThreads * kResultWords, ~0U);
  const auto from = card.allocate(4 * input.size(), Place::device);
  const auto to = card.allocate(4 * results.size(), Place::device);
  card.upload(*from, 0, std::as_bytes(std::span(input)));
  card.upload(*to, 0, std::as_bytes(std::span(results)));
  card.run({{{module.get(), kBlocks, {from->address, to->address}}}});
  card.download(*to, 0, std::as_writable_bytes(std::span(results)));
  return results;
}

class Wrappers : public testing::TestWithParam<const char*> {
 protected:
  static void compare(std::string_view defines) {
    std::shared_ptr<Device> card;
    OPEN_OR_SKIP(card, GetParam());
    Numbers input(kAllThreads * 8);
    std::ranges::generate(input, std::mt19937());
    const Numbers expected = by_twins(input);
    const Numbers actual = by_card(*card, input, defines);
    for (size_t result = 0; result < kResultWords; ++result) {
      for (size_t i = result; i < expected.size(); i += kResultWords) {
        if (std::abs(int64_t{actual[i]} - expected[i]) <= (result == 0 ? 3 : 0)) continue;
        ADD_FAILURE() << fmt::format("result {} of thread {} is {:#x}, and its twin's {:#x}", result, i / kResultWords,
                                     actual[i], expected[i]);
        break;
      }
    }
  }
};

TEST_P(Wrappers, AgreeWithTheirTwins) { compare(""); }

// Every later card can run these too.
TEST_P(Wrappers, ForTuringAgreeWithTheirTwins) { compare("#undef __CUDA_ARCH__\n#define __CUDA_ARCH__ 750\n"); }

INSTANTIATE_TEST_SUITE_P(, Wrappers, testing::Values("Emulated", "Cuda"), [](const auto& info) { return info.param; });

}  // namespace
}  // namespace hone::gpu
