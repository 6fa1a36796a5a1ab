#include <gmock/gmock.h>

#include <numeric>

#include "backend/cpu/load.h"
#include "backend/made_up_model.h"
#include "base/numbers.h"
#include "device/errors.h"
#include "graph/lone_sequence.h"
#include "place/broken_device.h"
#include "place/chain.h"
#include "place/cut.h"
#include "place/load.h"
#include "place/runner.h"

namespace hone::place {
namespace {

using gpu::Api;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

const EngineOptions kOnCpu{.threads = 2, .cache = CacheType::q8, .tuning = Tuning::off, .device = "cpu"};

const Graph& graph() {
  static const MadeUpModel model;
  return model.graph;
}

// Card "a" has both APIs, "b" only Vulkan, and "s" is software.
std::vector<std::shared_ptr<gpu::Device>> open_broken(Api api, const gpu::Features& /*allowed*/) {
  const auto device = [&](const std::string& uuid) {
    return std::make_shared<BrokenDevice>(gpu::Properties{.api = api,
                                                          .name = "card " + uuid,
                                                          .uuid = uuid,
                                                          .memory = kGiB,
                                                          .software = uuid == "s",
                                                          .units = 1,
                                                          .lanes = 32,
                                                          .most_threads = 1024,
                                                          .shared_bytes = 48 << 10});
  };
  if (api == Api::metal) throw gpu::Absent("there is no driver");
  if (api == Api::cuda) return {device("a")};
  return {device("s"), device("a"), device("b")};
}

std::vector<std::string> chosen(std::string_view text) {
  std::vector<std::string> labels;
  for (const Card& card : without_twins(allowed_cards(parse_devices(text), open_broken))) labels.push_back(card.label);
  return labels;
}

auto refuses(const std::string& cause) { return ThrowsMessage<Error>(HasSubstr(cause)); }

TEST(Choice, NoCardIsUsedTwiceNorSoftwareUnlessNamed) {
  EXPECT_THAT(chosen("auto"), ElementsAre("cuda:0", "vulkan:2"));
  EXPECT_THAT(chosen("cuda,vulkan"), ElementsAre("cuda:0", "vulkan:2"));
  EXPECT_THAT(chosen("Vulkan"), ElementsAre("vulkan:1", "vulkan:2"));
  EXPECT_THAT(chosen(" VULKAN:0 = 2 GiB, cuda:0, cpu"), ElementsAre("vulkan:0", "cuda:0"));
  EXPECT_THAT(chosen("cpu"), ElementsAre());
  EXPECT_EQ(parse_devices("vulkan:0=2GiB").gpus[0].bytes, 2 * kGiB);
}

TEST(Choice, MistakesAreNamed) {
  EXPECT_THAT([] { chosen("cuda:0,vulkan:1"); }, refuses("one card twice"));
  EXPECT_THAT([] { chosen("cuda:0,cuda:0"); }, refuses("one card twice"));
  EXPECT_THAT([] { chosen("cuda:1"); }, refuses("there is no cuda:1"));
  EXPECT_THAT([] { chosen("metal"); }, refuses("metal cannot be used: there is no driver"));
  for (const char* text : {"gpu", "cuda,", "auto,cuda", "cuda:", "cuda:-1", "cuda:0=lots", "cpu:0"}) {
    EXPECT_THAT([&] { parse_devices(text); }, refuses("expected")) << text;
  }
}

TEST(Choice, CardsThatFailGiveWayToTheCpuUnlessTheyAreNamed) {
  EngineOptions options = kOnCpu;
  options.device = "auto";
  testing::internal::CaptureStderr();
  const Loaded loaded = load(graph(), options, 100, open_broken);
  const std::string said = testing::internal::GetCapturedStderr();
  EXPECT_FALSE(loaded.layout);
  EXPECT_EQ(loaded.runner->limits().vocabulary, MadeUpModel::kVocabulary);
  EXPECT_THAT(said, testing::ContainsRegex("cuda:0.*it is broken.*vulkan:1.*it is broken.*vulkan:2.*it is broken"));
  for (const char* named : {"cuda", "vulkan", "vulkan:2,cuda"}) {
    options.device = named;
    EXPECT_THAT([&] { load(graph(), options, 100, open_broken); }, refuses("it is broken"));
  }
}

std::vector<float> last_row(std::span<const std::span<float>> rows) { return {rows.back().begin(), rows.back().end()}; }

TEST(Chain, CutsChangeNoBitAndItsStateCanBeMoved) {
  const std::vector<Value> cuts = find_cuts(graph());
  ASSERT_EQ(cuts.size(), 5);  // after the delta rule's, the feed-forward and attention's blocks
  std::vector<std::unique_ptr<Runner>> stages;
  for (size_t i = 0; i + 1 < cuts.size(); ++i)
    stages.push_back(load_runner(cut_piece(graph(), cuts[i], cuts[i + 1]).graph, kOnCpu));
  const auto split = chain(std::move(stages), {});
  const auto whole = load_runner(graph(), kOnCpu);
  std::vector<Token> tokens(kPageTokens);
  std::iota(tokens.begin(), tokens.end(), 1);
  const auto start = std::span(tokens).first(40);
  const auto rest = std::span(tokens).subspan(40);

  // Block 0 is computed, 1 is its copy, and 2 has been through main memory.
  const auto pages = split->reserve_state(StateKind::page, 3, 0);
  const auto slots = split->reserve_state(StateKind::recurrent, 3, 64);
  std::array<std::byte*, 3> tables{};
  std::vector<Chunk> chunks;
  for (size_t i = 0; i < 3; ++i) {
    pages->claim(i);
    slots->claim(i);
    tables[i] = pages->block(i);
    chunks.push_back({rest, 40, {&tables[i], 1}, slots->block(i), 1});
  }
  slots->zero(slots->block(0));
  split->run({{{start, 0, chunks[0].pages, chunks[0].recurrent, 0}}});
  for (StateMemory* memory : {pages.get(), slots.get()}) {
    memory->copy(memory->block(1), memory->block(0));
    memory->read(memory->block(0), [&](std::span<const std::byte> from) {
      memory->write(memory->block(2), [&](std::span<std::byte> to) { std::ranges::copy(from, to.begin()); });
    });
  }

  LoneSequence alone(*whole);
  const std::vector<float> expected = last_row(alone.feed(tokens, 1));
  const auto rows = split->run(chunks);
  ASSERT_EQ(rows.size(), 3);
  for (size_t i = 0; i < 3; ++i) EXPECT_EQ(last_row(rows.subspan(i, 1)), expected);
}

TEST(HostNodes, LayersThatShareKernelsKeepTheirOwnWeights) {
  constexpr int kTokens = 5;
  constexpr size_t kWidth = MadeUpModel::kWidth;
  const auto is_experts = [](const Node& node) { return std::holds_alternative<op::Moe>(node.op); };
  std::array<op::Moe, 2> layers;
  layers.fill(std::get<op::Moe>(std::ranges::find_if(graph().nodes(), is_experts)->op));
  std::swap(layers[1].gate, layers[1].down);
  cpu::HostNodes host{kOnCpu, {kTokens}};
  Graph both;
  const std::vector<Value> inputs{both.add(op::Input{kWidth}), both.add(op::Input{3})};
  const std::array computers{host.add(both, both.add(layers[0], inputs)), host.add(both, both.add(layers[1], inputs))};

  std::mt19937 random;
  const std::vector<float> x = normal_floats(kTokens * kWidth, random);
  const std::vector<float> logits = normal_floats(kTokens * 4, random);  // three in each row
  for (size_t layer = 0; layer < layers.size(); ++layer) {
    std::vector<float> out(x.size());
    std::vector<float> expected(x.size());
    computers[layer](kTokens, std::array{x.data(), logits.data()}, out.data());
    for (size_t t = 0; t < kTokens; ++t) {
      layers[layer].reference({{In(&x[t * kWidth], kWidth), In(&logits[t * 4], 3)}, {&expected[t * kWidth], kWidth}});
    }
    RelativeError error;
    error.add(out, expected);
    EXPECT_LT(error.value(), 0.03);
  }
}

}  // namespace
}  // namespace hone::place
