#include <gmock/gmock.h>

#include <random>

#include "backend/gpu/load.h"
#include "device/errors.h"
#include "place/broken_device.h"
#include "place/card_set.h"

namespace hone::place {
namespace {

using gpu::Features;
using testing::IsEmpty;
using Works = std::function<bool(const Features&)>;

// One card, which CUDA and Vulkan both drive.
class Fallbacks : public testing::Test {
 protected:
  // Loads as the engine does, with `Fault` for as long as the features do not work. Returns the card that is left.
  template <class Fault = gpu::KernelFault>
  std::string settle(const Works& works, const char* device = "auto", const Losses* losses = nullptr) {
    tried_.clear();
    log_.clear();
    testing::internal::CaptureStderr();
    const std::shared_ptr<void> capture(nullptr, [this](void*) { log_ = testing::internal::GetCapturedStderr(); });
    CardSet cards(
        parse_devices(device), [this](gpu::Api api, const Features& allowed) { return open(api, allowed); }, model_,
        losses);
    while (!cards.all().empty()) {
      const Card& card = cards.all().front();
      try {
        on_card(card, [&] {
          if (!works(tried_.emplace_back(card.properties().features))) throw Fault("a kernel is wrong");
        });
        cards.confirm(card);
        return card.label;
      } catch (const CardFault& fault) {
        cards.handle(fault);
      }
    }
    return "cpu";
  }

  std::vector<std::shared_ptr<gpu::Device>> open(gpu::Api api, Features features) {
    if (api == gpu::Api::metal) throw gpu::Absent("there is no driver");
    EXPECT_TRUE(open_[api].expired());
    if (api == gpu::Api::vulkan) features.overlap = false;
    const auto device = std::make_shared<BrokenDevice>(gpu::Properties{.api = api,
                                                                       .name = "card",
                                                                       .uuid = "1",
                                                                       .identity = std::string(word_for(api)) + driver_,
                                                                       .features = features});
    open_[api] = device;
    return {device};
  }

  static bool always(const Features& /*features*/) { return true; }
  static bool never(const Features& /*features*/) { return false; }

  Digest model_ = digest(std::to_string(std::random_device()()));  // of which nothing is remembered
  std::string driver_;
  std::map<gpu::Api, std::weak_ptr<gpu::Device>> open_;
  std::vector<Features> tried_;
  std::string log_;
};

TEST_F(Fallbacks, OnlyTheFeatureAtFaultGoesUntilTheDriverChanges) {
  for (const auto& [member, name] : gpu::kFeatures) {
    const auto feature = member;
    Features rest;
    rest.*feature = false;
    EXPECT_EQ(settle([&](const Features& features) { return !(features.*feature); }), "cuda:0");
    EXPECT_EQ(tried_.front(), Features{});
    EXPECT_EQ(tried_.back(), rest);
    const std::string line = "[^\n]*cuda:0 .card. is used without [^\n]*, since a kernel is wrong\n";
    EXPECT_THAT(log_, testing::MatchesRegex(line));

    settle(always);
    EXPECT_EQ(tried_, std::vector{rest});
    EXPECT_THAT(log_, testing::MatchesRegex(line));
    driver_ += '+';
  }
}

TEST_F(Fallbacks, WithTwoAtFaultAllGo) {
  EXPECT_EQ(settle([](const Features& features) { return !features.recordings && !features.matrices; }), "cuda:0");
  EXPECT_EQ(tried_.back(), (Features{false, false, false, false, false, false, false, false}));
}

TEST_F(Fallbacks, ThenComeTheOtherApiAndTheCpuUntilTheCardIsNamed) {
  EXPECT_EQ(settle([this](const Features&) { return tried_.size() > std::size(gpu::kFeatures) + 2; }), "vulkan:0");
  EXPECT_EQ(settle(never), "cpu");
  EXPECT_EQ(settle(always), "cpu");
  EXPECT_THAT(log_, testing::HasSubstr("--device cuda:0 tries it again"));
  EXPECT_THROW(settle(never, "cuda:0"), Error);
  EXPECT_EQ(settle(always, "cuda:0"), "cuda:0");
  EXPECT_EQ(settle(always), "cuda:0");
  EXPECT_EQ(tried_, std::vector{Features{}});
}

TEST_F(Fallbacks, FaultsThatMayPassLeaveNoTrace) {
  EXPECT_EQ(settle<Error>(never), "cpu");
  EXPECT_EQ(tried_.size(), 2);  // once under each API
  EXPECT_EQ(settle<gpu::Lost>(never), "cpu");
  EXPECT_EQ(settle<gpu::Lost>([this](const Features&) { return tried_.size() > 1; }), "cuda:0");
  EXPECT_EQ(tried_, std::vector(2, Features{}));
  EXPECT_THAT(log_, IsEmpty());
}

TEST_F(Fallbacks, ACardThatKeepsBeingLostLosesItsFeaturesAndThenItsPlace) {
  const auto after = [this](int count, const char* device) {
    const Losses losses{{"cuda 1", count}};
    return settle(always, device, &losses);
  };
  EXPECT_EQ(after(2, "auto"), "cuda:0");
  EXPECT_FALSE(tried_.back().matrices);
  EXPECT_EQ(after(3, "auto"), "vulkan:0");
  EXPECT_EQ(after(3, "cuda:0"), "cpu");
  EXPECT_EQ(after(1, "auto"), "cuda:0");
  EXPECT_EQ(tried_, std::vector{Features{}});
}

}  // namespace
}  // namespace hone::place
