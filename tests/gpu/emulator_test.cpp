// The devices under faults that only the emulator can give; and that it catches what it is there to catch.

#include "base/numbers.h"
#include "gpu/with_card.h"

namespace hone::gpu {
namespace {

std::string why_not(const char* back_end, const char* name, const char* value) {
  const EmulatorSetting setting(name, value);
  return open_card(back_end).why_not;
}

class EmulatedCard : public WithCard {
  void SetUp() override { OPEN_OR_SKIP(card_, "Emulated"); }
};

TEST_F(EmulatedCard, GetsItsMemoryBack) {
  const size_t before = card_->free_bytes();
  for (const size_t bytes : {size_t{100}, 3 * kMiB + 4}) {
    const auto memory = card_->allocate(bytes, Place::device);
    EXPECT_LE(card_->free_bytes(), before - bytes);
    EXPECT_EQ(contents(*memory).back(), 0xffffffff);
  }
  EXPECT_EQ(card_->free_bytes(), before);
}

TEST_F(EmulatedCard, SaysWhyItCannotBeUsed) {
  EXPECT_THAT(why_not("Emulated", "DRIVER", "11080"), HasSubstr("CUDA 11.8"));
  EXPECT_THAT(why_not("Emulated", "ARCHITECTURE", "61"), HasSubstr("Turing"));
  EXPECT_THAT(why_not("Emulated", "DEVICES", "0"), HasSubstr("no such device"));
  EXPECT_EQ(why_not("Emulated", "ARCHITECTURE", "130"), "");
  EXPECT_THAT([] { cuda::open_devices({{"absent"}}); }, throws("driver is not installed"));
  EXPECT_THAT([] { cuda::open_devices({{HONE_EMULATOR}, {"absent"}}); }, throws("NVRTC"));
}

class MetalDouble : public WithCard {
  void SetUp() override { OPEN_OR_SKIP(card_, "MetalDouble"); }
};

TEST_F(MetalDouble, GetsItsMemoryBack) {
  const size_t before = card_->free_bytes();
  EXPECT_LT((holding({1}), card_->free_bytes()), before);
  EXPECT_EQ(card_->free_bytes(), before);
}

TEST_F(MetalDouble, SaysWhyItCannotBeUsed) {
  EXPECT_THAT(why_not("MetalDouble", "MACOS", "14"), HasSubstr("macOS 15"));
  EXPECT_THAT(why_not("MetalDouble", "FAMILY", "1000"), HasSubstr("Apple Silicon"));
  EXPECT_THAT([] { open_metal_devices(); }, throws("only on a Mac"));
}

TEST_F(MetalDouble, ChecksAddressSpacesAndRaces) {
  EXPECT_THAT([&] { kernel("device char* p = shared_at(0);"); }, throws("cannot initialize"));
  EXPECT_THAT([&] { kernel("thread uint4& own = shared_memory_[0];"); }, throws("address space"));
  EXPECT_THAT([&] { kernel("arguments_[0] = 0;"); }, throws("read-only"));
  const auto memory = holding(Words(kThreads));
  EXPECT_THAT([&] { run(*kernel("store_shared_word(4 * t, 1u); shared_word(0);"), *memory); }, throws("a race"));
}

TEST_F(MetalDouble, ChecksBounds) {
  const auto memory = holding(Words(kThreads));
  EXPECT_THAT([&] { run(*kernel("store_word(at + 16384, 1u);"), *memory); }, throws("out of bounds"));
}

struct Bug {
  const char* name;
  const char* body;  // with what is between the two '@' it is sound
  const char* message;
};

class EmulatedBug : public EmulatedCard, public testing::WithParamInterface<Bug> {};

TEST_P(EmulatedBug, IsCaughtAndItsRemedyIsNot) {
  std::string body = GetParam().body;
  const size_t from = body.find('@');
  const size_t to = body.rfind('@');
  const std::string faulty = body.substr(0, from) + body.substr(to + 1);
  std::erase(body, '@');
  const auto module = kernel(fmt::format("if (ARGUMENT(1)) {{ {} }} else {{ {} }}", faulty, body), 1024, 2);
  const auto memory = holding(Words(2 * kThreads));
  const auto twice = [&](bool with_bug) {
    card_->run(std::vector(2, Launch{module.get(), {2, 1, 1}, {memory->address, with_bug}}));
  };
  twice(false);
  EXPECT_THAT([&] { twice(true); }, throws(GetParam().message));
}

// clang-format off
const Bug kBugs[] = {
    {"MissingBarrier", "await_inputs(); store_shared_word(4 * t, 1); barrier(); store_shared_word(4 * t, 2); @barrier();@"
                       "shared_word(4 * (t ^ 32));", "a race"},
    {"OverwrittenTooSoon", "await_inputs(); store_shared_word(4 * t, 1); barrier(); shared_word(0); @barrier();@"
                           "if (t == 63) store_shared_word(0, 2);", "which another thread reads"},
    {"MissingSyncLanes", "await_inputs(); store_shared_word(4 * t, t); shuffle_word(0, 1); @sync_lanes();@"
                         "shared_word(4 * (t ^ 1));", "a race"},
    {"SyncLanesBetweenWarps", "await_inputs(); store_shared_word(4 * t, t); sync_lanes(); @barrier();@ shared_word(0);",
                              "which thread 0 writes, in thread 32"},
    {"CopyNotAwaited", "await_inputs(); copy_to_shared(16 * t, ARGUMENT(0)); @await_copies();@ barrier();"
                       "shared_word(0);", "has not awaited a copy"},
    {"CounterReadTooSoon", "await_inputs(); if (t == 0) store_shared_word(0, 0); barrier(); shared_increment(0); @barrier();@"
                           "if (t == 63) shared_word(0);", "a race"},
    {"SharedNeverWritten", "await_inputs(); @store_shared_word(4 * t, 1);@ shared_word(4 * t);", "nothing has written"},
    {"WrongLane", "await_inputs(); if (t < 16) store_shared_words(16 * t, Words(1u)); barrier();"
                  "load_matrices(16 * (t @% 16@));", "nothing has written"},
    {"WriteOutOfBounds", "await_inputs(); store_word(at + 4 @- 4@, 1);", "out of bounds: 4 bytes at 512"},
    {"SharedOutOfBounds", "await_inputs(); store_shared_word(4 * t + 772 @- 4@, 1);", "at cuda.h:"},
    {"IndexOutOfBounds", "await_inputs(); int kept[4]; kept[t @% 4@] = 1;", "at body:1"},
    {"Misaligned", "await_inputs(); load_words(ARGUMENT(0) + 8 @+ 8@);", "misaligned"},
    {"BlocksRace", "await_inputs(); store_word(at, load_word(at) + 1); load_word(ARGUMENT(0) + 4 * t"
                   "@+ 256 * block_x()@);", "which another block writes"},
    {"DivergentBarrier", "await_inputs(); if (t < 32 @|| true@) barrier(); barrier();", "divergence"},
    {"DivergentShuffle", "await_inputs(); if (t % 2 @|| true@) shuffle_word(1, 1); else shuffle_word(2, 1);",
                         "divergence"},
    {"WriteBeforeAwait", "@await_inputs();@ store_word(at, 1); await_inputs();", "write before await_inputs()"},
    {"ReadBeforeAwait", "@await_inputs();@ uint x = load_word(at); await_inputs(); store_word(at, x);",
                        "input before await_inputs()"},
    {"NoAwait", "@await_inputs();@", "called await_inputs()"},
};
// clang-format on

INSTANTIATE_TEST_SUITE_P(, EmulatedBug, testing::ValuesIn(kBugs), [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace hone::gpu
