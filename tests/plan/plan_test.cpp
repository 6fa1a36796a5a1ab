// The planner's passes, for made-up back ends. The real ones run them in tests/backend and tests/gpu.
#include <gmock/gmock.h>
#include <rapidcheck.h>

#include "plan/group.h"
#include "plan/launches.h"

namespace hone::plan {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

bool anything(const Graph& /*graph*/, const Group& /*group*/) { return true; }

class Fuse : public testing::Test {
 protected:
  Value matmul(Value input, Type type = Type::f32) {
    return graph.add(op::Matmul{{"m", type, 8, 8, 1, {Location{}}}}, {input});
  }
  Value norm(Value input) { return graph.add(op::RmsNorm{std::vector<float>(8, 1), 1e-6F}, {input}); }
  Value swiglu(Value up, Value gate) { return graph.add(op::gate(activation::swiglu), {up, gate}); }

  std::vector<Value> results(const Supports& supports = anything) {
    std::vector<Value> all;
    for (const Group& group : fuse(graph, supports)) all.push_back(group.result);
    return all;
  }

  Graph graph;
  Value x = graph.add(op::Input{8});
  Value u = norm(x);
  Value y = graph.add(op::add(), {u, x});  // u and x have several readers in every test
};

TEST_F(Fuse, MakesOneExpressionOfAnEpilogue) {
  const Value product = matmul(u);
  graph.add(op::add(3), {swiglu(product, y), x});
  const Group group = fuse(graph, anything).back();
  EXPECT_EQ(group.source, product);
  ASSERT_EQ(group.stages.size(), 1);
  EXPECT_EQ(group.stages[0].name(), "(((x0 * (x1 * sigmoid(x1))) + x2) * x3)[8, 8, 1]");
  EXPECT_THAT(group.stages[0].operands[2].weight, ElementsAre(3));
}

TEST_F(Fuse, PairsLikeSiblingsAndLetsUnlikeOnesRunSideBySide) {
  const Value gate = matmul(y);
  const Value paired = swiglu(matmul(y), gate);
  EXPECT_EQ(fuse(graph, anything).back().gate, gate);

  const Value other_gate = matmul(paired, Type::f16);
  const Value up = matmul(paired);
  const Value mixed = swiglu(up, other_gate);
  EXPECT_THAT(results(), ElementsAre(x, y, paired, other_gate, up, mixed));
}

TEST_F(Fuse, KeepsWhatHasSeveralReadersAndDropsWhatHasNone) {
  matmul(y);
  const Value last = swiglu(norm(y), y);
  EXPECT_THAT(results(), ElementsAre(x, y, last));
}

TEST_F(Fuse, StopsWhereTheBackEndHasNoKernel) {
  const Value product = matmul(y);
  const Value second = norm(norm(product));
  const Value third = norm(second);
  const auto two_row_stages = [](const Graph&, const Group& group) {
    return group.stages.size() <= (group.computes_source ? 0 : 2);
  };
  EXPECT_THAT(results(two_row_stages), ElementsAre(x, y, product, second, third));
}

TEST_F(Fuse, KeepsExpressionsShort) {
  for (int i = 0; i < 100; ++i) y = graph.add(op::Elementwise{Expr::operand(0) * Expr::operand(0)}, {y});
  for (const Group& group : fuse(graph, anything)) {
    for (const Stage& stage : group.stages) EXPECT_LT(stage.name().size(), 2000);
  }
}

TEST_F(Fuse, DecomposesOnlyWhatHasNoKernel) {
  const Value layer_norm = graph.add(op::LayerNorm{std::vector<float>(8, 1), std::vector<float>(8), 1e-6F}, {y});
  const Value last = matmul(layer_norm);
  EXPECT_EQ(decompose(graph, anything).graph.size(), graph.size());

  const auto [simpler, origins] = decompose(graph, [](const Graph&, const Group&) { return false; });
  EXPECT_THAT(origins, ElementsAre(x, u, y, layer_norm, layer_norm, layer_norm, layer_norm, last));
  EXPECT_THAT(simpler.nodes().back().inputs, ElementsAre(6));
  EXPECT_EQ(fuse(simpler, anything).end()[-2].stages.size(), 3);
}

std::vector<const Launch*> addresses(const std::vector<Launch>& launches) {
  std::vector<const Launch*> all(launches.size());
  std::ranges::transform(launches, all.begin(), [](const Launch& launch) { return &launch; });
  return all;
}

TEST(Schedule, IsAsEarlyAsInputsAndSectionsAllow) {
  const std::vector<Launch> launches{{{}, {0}}, {{0}, {1}}, {{1}, {2}, 0, true}, {{0}, {3}}, {{2}, {4}}, {{}, {5}, 1}};
  const std::vector<int> levels = schedule(addresses(launches), 6);
  EXPECT_THAT(std::span(levels).first(5), ElementsAre(0, 1, 1, 1, 2));
  EXPECT_GT(levels[5], 2);
}

TEST(Allocate, ReusesMemoryOnlyWithinAKind) {
  const std::vector<Launch> chain{{{}, {0}}, {{0}, {1}}, {{1}, {2}}, {{2}, {3}}};
  std::vector<Buffer> buffers{{64}, {64}, {64}, {64}};
  EXPECT_THAT(allocate(addresses(chain), buffers), ElementsAre(128));
  buffers = {{64}, {64}, {64, 0, 1}, {32, 1}};
  EXPECT_THAT(allocate(addresses(chain), buffers), ElementsAre(192, 32));
}

TEST(Allocate, NeverOverwritesWhatIsStillToBeRead) {
  EXPECT_TRUE(rc::check([] {
    std::vector<Buffer> buffers{{.bytes = 64, .use = Buffer::Use::input}};
    std::vector<Launch> launches(*rc::gen::inRange(1, 30));
    for (Launch& launch : launches) {
      launch.reads = *rc::gen::container<std::vector<int>>(2, rc::gen::inRange(0, static_cast<int>(buffers.size())));
      for (int i = *rc::gen::inRange(1, 3); i > 0; --i) {
        launch.writes.push_back(static_cast<int>(buffers.size()));
        buffers.push_back(
            {*rc::gen::inRange<size_t>(1, 200), *rc::gen::inRange(0, 2), *rc::gen::inRange(0, 2),
             *rc::gen::weightedElement<Buffer::Use>({{9, Buffer::Use::inner}, {1, Buffer::Use::output}})});
      }
    }
    const std::vector<size_t> totals = allocate(addresses(launches), buffers);
    verify(addresses(launches), buffers);
    for (const Buffer& buffer : buffers) RC_ASSERT(buffer.offset + buffer.bytes <= totals[buffer.memory]);
  }));
}

TEST(Verify, RefusesWhatIsUnwrittenOrOverwritten) {
  const auto refuses = [](const std::vector<Launch>& launches, size_t second_offset, const char* buffer) {
    const std::vector<Buffer> buffers{{64}, {.bytes = 64, .offset = second_offset}};
    EXPECT_THAT([&] { verify(addresses(launches), buffers); }, ThrowsMessage<Error>(HasSubstr(buffer)));
  };
  refuses({{{1}, {0}}}, 64, "buffer 1");
  refuses({{{}, {0}}, {{}, {1}}, {{0}, {}}}, 63, "buffer 0");
  refuses({{{}, {0}}, {{0}, {1}}}, 0, "buffer 0");
  refuses({{{}, {0, 1}}}, 32, "buffer 0");
}

}  // namespace
}  // namespace hone::plan
