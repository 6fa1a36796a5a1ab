// The CUDA and Metal devices on emulated machines: unified memory, residency, and a device that is lost.

#include <optional>
#include <thread>

#include "base/numbers.h"
#include "base/shared_library.h"
#include "device/errors.h"
#include "device/metal/device.h"
#include "gpu/with_card.h"

namespace hone::gpu {
namespace {

using namespace std::chrono_literals;

template <size_t kBytes>
SystemMemory with_available() {
  return {.available = kBytes};
}

auto throws_lost(const std::string& part) { return ThrowsMessage<Lost>(HasSubstr(part)); }

TEST(EmulatedSpark, CountsThePageCacheAsFree) {
  const EmulatorSetting memory("MEMORY", "122880");
  const EmulatorSetting cache("PAGE_CACHE", "102400");
  const auto open = [] {
    return cuda::open_devices(
               {.drivers = {HONE_EMULATOR}, .compilers = {HONE_EMULATOR}, .system_memory = with_available<116 * kGiB>})
        .at(0);
  };
  EXPECT_EQ(open()->free_bytes(), 20 * kGiB);  // a card's own figure stands
  const EmulatorSetting integrated("INTEGRATED", "1");
  const auto spark = open();
  EXPECT_TRUE(spark->properties().unified);
  EXPECT_EQ(spark->properties().dedicated, 0);
  EXPECT_EQ(spark->free_bytes(), 116 * kGiB);
}

metal::Setup double_setup() { return {.runtime = HONE_EMULATOR, .framework = HONE_EMULATOR}; }

TEST(MetalDoubleMac, HasTheLesserOfItsWorkingSetAndWhatIsAvailable) {
  const EmulatorSetting working_set("MEMORY", "36864");  // of 48 GB
  metal::Setup setup = double_setup();
  setup.system_memory = with_available<40 * kGiB>;
  EXPECT_EQ(metal::open_devices(setup).at(0)->free_bytes(), 36 * kGiB);
  setup.system_memory = with_available<kMiB>;
  const auto busy = metal::open_devices(setup).at(0);
  EXPECT_EQ(busy->free_bytes(), kMiB);
  EXPECT_NO_THROW((void)busy->allocate(2 * kMiB, Place::device));  // macOS makes room
}

TEST(MetalDoubleMac, FallsBackToTheDefaultDevice) {
  const EmulatorSetting unlisted("UNLISTED", "1");
  metal::Setup setup = double_setup();
  setup.graphics = std::filesystem::path(HONE_EMULATOR).replace_filename("CoreGraphics");
  EXPECT_EQ(metal::open_devices(setup).size(), 1);
}

TEST(MetalDoubleMac, RenewsResidencyUntilItIsIdleAndAgainAfterARun) {
  const auto requests = DynamicLibrary::open(HONE_EMULATOR)->function<int()>("emulator_residency_requests");
  const auto is_renewed = [&] {
    const int before = requests();
    std::this_thread::sleep_for(30ms);
    return requests() > before + 1;
  };
  const auto soon = [](const auto& holds) {
    for (int tries = 0; tries < 300; ++tries) {
      if (holds()) return true;
    }
    return false;
  };
  metal::Setup setup = double_setup();
  setup.renewal = {.interval = 1ms, .idle_limit = 100ms};
  const auto mac = metal::open_devices(setup).at(0);
  EXPECT_TRUE(soon([&] { return (void)mac->allocate(4, Place::device), is_renewed(); }));
  EXPECT_TRUE(soon([&] { return !is_renewed(); }));
  EXPECT_TRUE(soon([&] { return mac->run({}), is_renewed(); }));
}

// Each test has a card of its own, which stays the same however often it is opened.
class OneCard : public WithCard {
 protected:
  std::shared_ptr<Device> open() {
    constexpr auto kLimit = 50ms;
    return (metal_ ? metal::open_devices({HONE_EMULATOR, HONE_EMULATOR, kLimit})
                   : cuda::open_devices({{HONE_EMULATOR}, {HONE_EMULATOR}, kLimit}))
        .at(0);
  }

  void use() {
    const auto memory = holding(Words(kThreads));
    run(*kernel(kIncrement), *memory);
    EXPECT_EQ(contents(*memory), Words(kThreads, 1));
  }

  // The fault is over when this returns.
  void lose(const char* fault, const std::string& message) {
    const auto module = kernel(kIncrement);
    const auto memory = holding(Words(kMiB));  // enough to be mapped
    std::optional<EmulatorFault> failing(std::in_place, fault);
    EXPECT_THAT([&] { run(*module, *memory); }, throws_lost(message));
    failing.reset();
    EXPECT_THAT([&] { run(*module, *memory); }, throws_lost(message));
    EXPECT_THAT([&] { contents(*memory); }, throws_lost(message));
    EXPECT_THAT([&] { (void)card_->allocate(4, Place::device); }, throws_lost(message));
    EXPECT_THAT([&] { (void)card_->load("", kThreads, 0); }, throws_lost(message));
    EXPECT_THAT([&] { (void)card_->record({}); }, throws_lost(message));
    EXPECT_THAT([&] { (void)card_->free_bytes(); }, throws_lost(message));
  }

  void TearDown() override { card_.reset(); }

  bool metal_ = false;

 private:
  static inline int cards = 0;
  EmulatorSetting number_{"CARD", std::to_string(++cards)};
};

class EmulatedLoss : public OneCard {
  void SetUp() override { card_ = open(); }
};

TEST_F(EmulatedLoss, EndsWithTheContextsLastUser) {
  const size_t free = card_->free_bytes();
  auto other = open();
  lose("lost", "fallen off the bus");
  card_.reset();
  EXPECT_THAT([&] { open(); }, throws_lost("fallen off the bus"));
  EXPECT_THAT([&] { (void)other->allocate(4, Place::device); }, throws_lost("fallen off the bus"));
  other.reset();
  card_ = open();
  EXPECT_EQ(card_->free_bytes(), free);
  use();
}

TEST_F(EmulatedLoss, OfAHungCardIsForGoodAndForAllItsUsers) {
  {
    const auto other = open();
    const auto memory = other->allocate(4, Place::device);
    lose("hang", "did not finish");
    EXPECT_THAT([&] { (void)other->free_bytes(); }, throws_lost("did not finish"));
  }
  card_.reset();
  EXPECT_THAT([&] { open(); }, throws_lost("did not finish"));
}

class MetalDoubleLoss : public OneCard {
  void SetUp() override {
    metal_ = true;
    card_ = open();
  }
};

TEST_F(MetalDoubleLoss, EndsWhenItIsOpenedAgain) {
  // Internal, timeout, page fault, out of memory, invalid resource and stack overflow.
  for (const int code : {1, 2, 3, 8, 9, 12}) {
    const EmulatorSetting error("ERROR", std::to_string(code));
    lose("lost", code == 8 ? "close other programs" : "fallen off the bus");
    card_ = open();
    use();
  }
}

TEST_F(MetalDoubleLoss, OfAccessIsForGood) {
  const EmulatorSetting revoked("ERROR", "4");
  lose("lost", "fallen off the bus");
  EXPECT_THAT([&] { open(); }, throws_lost("fallen off the bus"));
}

TEST_F(MetalDoubleLoss, OfAHungDeviceLastsAsLongAsItsRun) {
  {
    const EmulatorFault failing("hang");
    EXPECT_THAT([&] { card_->run({}); }, throws_lost("did not finish"));
    EXPECT_THAT([&] { open(); }, throws_lost("did not finish"));
  }
  EXPECT_THAT([&] { card_->run({}); }, throws_lost("did not finish"));
  card_ = open();
  use();
}

}  // namespace
}  // namespace hone::gpu
