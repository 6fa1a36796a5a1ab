// The first-use check against the emulator's faults, and launches that are split for a watchdog.

#include "backend/gpu/check.h"

#include <gtest/gtest.h>

#include "backend/gpu/runner.h"
#include "backend/gpu/testbed.h"
#include "backend/made_up_model.h"
#include "device/errors.h"
#include "device/metal/device.h"
#include "gpu/cards.h"
#include "graph/lone_sequence.h"

namespace hone::gpu {
namespace {

const Options kOptions{.tuning = Tuning::off, .threads = 2, .step_tokens = 768, .step_outputs = 16};

// A device with other properties, whose submissions are counted.
class Altered final : public Device {
 public:
  explicit Altered(std::shared_ptr<Device> device) : own(device->properties()), device_(std::move(device)) {}

  [[nodiscard]] const Properties& properties() const override { return own; }
  [[nodiscard]] size_t free_bytes() const override { return device_->free_bytes(); }
  [[nodiscard]] std::string compile(std::string_view source) const override { return device_->compile(source); }
  std::unique_ptr<Module> load(std::string_view image, int threads, int shared_bytes) override {
    if (loading) loading();
    return device_->load(image, threads, shared_bytes);
  }
  std::unique_ptr<Memory> allocate(size_t bytes, Place place) override { return device_->allocate(bytes, place); }
  void upload(Memory& to, size_t at, std::span<const std::byte> bytes) override { device_->upload(to, at, bytes); }
  void download(const Memory& from, size_t at, std::span<std::byte> bytes) override {
    device_->download(from, at, bytes);
  }
  void copy(Memory& to, size_t at, const Memory& from, size_t offset, size_t bytes) override {
    device_->copy(to, at, from, offset, bytes);
  }
  void zero(Memory& memory, size_t at, size_t bytes) override { device_->zero(memory, at, bytes); }
  void run(std::span<const Launch> launches) override {
    ++submissions;
    device_->run(launches);
  }
  std::unique_ptr<Recording> record(std::span<const Launch> launches) override {
    if (recording) recording();
    return device_->record(launches);
  }
  void replay(const Recording& made) override {
    ++submissions;
    device_->replay(made);
  }

  Properties own;
  int submissions = 0;
  std::function<void()> loading;  // these may throw
  std::function<void()> recording;

 private:
  std::shared_ptr<Device> device_;
};

std::shared_ptr<Altered> emulated(const Features& allowed = {}, Api api = Api::cuda) {
  const auto devices =
      api == Api::cuda
          ? cuda::open_devices({.drivers = {HONE_EMULATOR}, .compilers = {HONE_EMULATOR}, .allowed = allowed})
          : metal::open_devices({.runtime = HONE_EMULATOR, .framework = HONE_EMULATOR, .allowed = allowed});
  return std::make_shared<Altered>(devices.at(0));
}

// Attention alone, which has few kernels and uses every feature.
Graph attention() {
  Graph graph;
  const Value x = graph.add(op::Input{64});
  graph.add(op::KeepOutputs{}, {graph.add(op::Attention{1, 1, 64, 0.02F}, {x, x, x})});
  return graph;
}

// With no binary that an earlier test has checked.
class FirstUse : public testing::Test {
 protected:
  FirstUse() { setenv("HONE_HOME", home_.path().c_str(), 1); }
  ~FirstUse() override { before_.empty() ? unsetenv("HONE_HOME") : setenv("HONE_HOME", before_.c_str(), 1); }

  static KernelFault fault_of(const std::function<void()>& use) {
    try {
      use();
    } catch (const KernelFault& fault) {
      return fault;
    }
    ADD_FAILURE() << "there was no fault";
    return KernelFault("");
  }

 private:
  std::string before_ = std::getenv("HONE_HOME") != nullptr ? std::getenv("HONE_HOME") : "";
  ScratchFolder home_;
};

#define EXPECT_SAYS(text, part) EXPECT_NE(std::string(text).find(part), std::string::npos) << (text)

TEST_F(FirstUse, SaysWhatIsWrong) {
  const auto card = emulated();
  Program program(card, attention(), kOptions);
  std::vector<const CompiledKernel*> kernels;
  for (const auto& [name, compiled] : program.kernels()) kernels.push_back(&compiled);
  const auto under = [&](const char* name) {
    const EmulatorFault fault(name);
    return fault_of([&] { check(program, kernels); });
  };
  EXPECT_SAYS(under("overlap").what(), "in one run");
  EXPECT_SAYS(under("recordings").what(), "in a replay");
  EXPECT_SAYS(under("matrices").source, "BEGIN_KERNEL");

  card->recording = [] { throw Error("no graphs today"); };
  EXPECT_SAYS(under("").what(), "no graphs today");
  const EmulatorFault fault("lost-once");
  EXPECT_THROW(check(program, kernels), Lost);
}

TEST_F(FirstUse, GivesTheCompilersLog) {
  const EmulatorFault fault("compile");
  for (const KernelFault& found : {fault_of([] { load_runner(emulated(), attention(), kOptions); }),
                                   fault_of([] { measure_limits(*emulated()); })}) {
    EXPECT_EQ(found.log, "error: the test asked for it");
    EXPECT_SAYS(found.source, "#define BEGIN_KERNEL");
  }
}

TEST_F(FirstUse, BlamesNoKernelForMemoryOrALoss) {
  const auto card = emulated();
  card->loading = [] { throw OutOfMemory("full"); };
  EXPECT_THROW(measure_limits(*card), OutOfMemory);
  card->loading = [] { throw Lost("gone"); };
  EXPECT_THROW(measure_limits(*card), Lost);
}

// A shared expert's gate is one sum, which may cancel. Here it is the mean of a centred row.
TEST_F(FirstUse, BlamesNoKernelForASumNearZero) {
  Graph graph;
  const op::LayerNorm centre{std::vector<float>(64, 1), std::vector<float>(64), 1e-6F};
  const Value x = graph.add(op::KeepOutputs{}, {graph.add(op::Input{64})});
  centre.decompose(graph, std::array{graph.add(centre, {x})});
  EXPECT_NO_THROW(load_runner(emulated(), graph, kOptions));
}

// It reads its state early, so the emulator would report a race if one launch of it followed another.
TEST(Testbed, TimesALoneRecurrentLayer) {
  ProgramTestbed testbed(emulated(), MadeUpModel().graph, {.tuning = Tuning::off, .step_tokens = 1, .step_outputs = 1});
  const std::vector<KernelUse> uses = testbed.uses();
  const auto delta = std::ranges::find_if(uses, [](auto& use) { return use.kernel->name().starts_with("delta"); });
  ASSERT_NE(delta, uses.end());
  EXPECT_EQ(delta->calls, 1);
  EXPECT_GT(testbed.step_seconds(*delta, Workload::one), 0);
}

struct FaultyFeature {
  std::string fault;
  bool Features::* feature;
  Api api = Api::cuda;

  friend std::ostream& operator<<(std::ostream& out, const FaultyFeature& f) {
    return out << f.fault << (f.api == Api::metal ? "_metal" : "");
  }
};

class Without : public FirstUse, public testing::WithParamInterface<FaultyFeature> {};

// In this order, it also shows that passing without a feature does not vouch for it.
TEST_P(Without, ItAloneADevicePasses) {
  const EmulatorFault fault(GetParam().fault);
  Features fewer;
  fewer.*GetParam().feature = false;
  load_runner(emulated(fewer, GetParam().api), attention(), kOptions);
  EXPECT_THROW(load_runner(emulated({}, GetParam().api), attention(), kOptions), KernelFault);
}

INSTANTIATE_TEST_SUITE_P(Feature, Without,
                         testing::Values(FaultyFeature{"overlap", &Features::overlap},
                                         FaultyFeature{"recordings", &Features::recordings},
                                         FaultyFeature{"split", &Features::split_attention},
                                         FaultyFeature{"matrices", &Features::matrices},
                                         FaultyFeature{"split", &Features::split_attention, Api::metal},
                                         FaultyFeature{"matrices", &Features::matrices, Api::metal}),
                         testing::PrintToStringParamName());

// It waits for nothing, as a driver might that gets stream memory operations wrong.
using Handovers = FirstUse;

TEST_F(Handovers, ThatComeTooLateFailTheCheck) {
  const MadeUpModel model;
  Options options = kOptions;
  options.cached = {.experts = 8, .cpu = {1e9, 1e9, 1e9}};
  for (Value value = 0; value < model.graph.size(); ++value) {
    if (model.graph[value].is<op::Moe>()) options.cached.layers.push_back(value);
  }
  const EmulatorFault fault("handovers");
  EXPECT_THROW(load_runner(emulated(), model.graph, options), KernelFault);
}

class Planted : public FirstUse, public testing::WithParamInterface<const char*> {};

TEST_P(Planted, BugFailsTheCheckOfARealCard) {
  const EmulatorSetting disguised("DISGUISED", "1");
  const EmulatorSetting plant("PLANT", GetParam());
  EXPECT_SAYS(fault_of([] { load_runner(emulated(), MadeUpModel(8).graph, kOptions); }).what(), "is off by");
}

using RealCard = FirstUse;

TEST_F(RealCard, PassesItsLongerCheck) {
  const EmulatorSetting disguised("DISGUISED", "1");
  EXPECT_NO_THROW(load_runner(emulated(), MadeUpModel(8).graph, kOptions));
}

// None shows in a short prompt that is not split.
INSTANTIATE_TEST_SUITE_P(
    LongRuns, Planted,
    testing::Values(
        "(job.first_y + block_y()) * BLOCK_TOKENS=>0",
        "(job.first_y + block_y()) * BLOCK_TOKENS=>block_y() * BLOCK_TOKENS", "(index + 1) << 16=>99 << 16",
        "int row = job.first_y + block_y()=>int row = block_y()",
        "load_sequence(job.sequences, block_y())=>load_sequence(job.sequences, 0); if (block_y() > 0) return",
        "page += WIDE ? 1 : kWarps=>page += WIDE ? 1 : 1000", "first += 4 * job.ways=>first += 1000"),
    [](const auto& info) { return std::to_string(info.index); });

// The logits of a prompt, a few tokens and one.
std::vector<float> logits_on(const std::shared_ptr<Altered>& card) {
  // With more experts than are used, rounding could change which are.
  const auto runner = load_runner(card, MadeUpModel(card->own.features.split_attention ? 3 : 8).graph, kOptions);
  LoneSequence sequence(*runner);
  std::mt19937 random;
  std::vector<float> all;
  card->submissions = 0;
  for (const int count : {300, 9, 9, 1}) {
    std::vector<Token> tokens(count);
    for (Token& token : tokens) token = static_cast<Token>(random() % MadeUpModel::kVocabulary);
    for (const auto row : sequence.feed(tokens, std::min(count, 9))) all.insert(all.end(), row.begin(), row.end());
  }
  return all;
}

class SplitLaunches : public testing::TestWithParam<std::tuple<Api, bool>> {};

// Without split attention, whose splits follow the limit, not a bit may change.
TEST_P(SplitLaunches, GiveTheSameLogits) {
  const auto [api, matrices] = GetParam();
  for (const bool split_attention : {false, true}) {
    const auto card = emulated({.split_attention = split_attention, .matrices = matrices}, api);
    const std::vector<float> whole = logits_on(card);
    EXPECT_EQ(card->submissions, 4);
    card->own.submission_flops = 1e5;
    const std::vector<float> split = logits_on(card);
    EXPECT_GT(card->submissions, 100);
    RelativeError error;
    error.add(split, whole);
    EXPECT_LE(error.value(), split_attention ? 0.02 : 0);
  }
}

INSTANTIATE_TEST_SUITE_P(, SplitLaunches, testing::Combine(testing::Values(Api::cuda, Api::metal), testing::Bool()));

TEST(Watchdog, IsWhereCudaSaysThatKernelsHaveATimeLimit) {
  EXPECT_TRUE(std::isinf(emulated()->properties().submission_flops));
  const EmulatorSetting setting("WATCHDOG", "1");
  EXPECT_EQ(emulated()->properties().submission_flops, 200e9);
}

}  // namespace
}  // namespace hone::gpu
