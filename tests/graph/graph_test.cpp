#include "graph/graph.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <climits>
#include <filesystem>
#include <numeric>
#include <set>

#include "graph/digest.h"
#include "hone/error.h"

// The operators' values are checked against Transformers, in tests/models.
namespace hone {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;
using testing::ThrowsMessage;

Matrix matrix(int rows, int columns, int count = 1, Type type = Type::f32) {
  return {"m", type, rows, columns, count, {Location{}}};
}

class Shapes : public testing::Test {
 protected:
  void expect_refusal(const Operator& op, const std::vector<Value>& inputs, const std::string& cause) {
    EXPECT_THAT([&] { graph.add(op, inputs); }, ThrowsMessage<Error>(HasSubstr(cause)));
  }

  Graph graph;
  Value x = graph.add(op::Embedding{matrix(10, 64)});
  Value narrow = graph.add(op::Matmul{matrix(4, 64)}, {x});
};

TEST_F(Shapes, GiveWidths) {
  EXPECT_EQ(graph[narrow].width, 4);
  EXPECT_EQ(graph[graph.add(op::RopeTable{{1, 2, 3}})].width, 6);
  EXPECT_EQ(graph[graph.add(op::Attention{16, 1, 4, 1}, {x, narrow, narrow})].width, 64);
}

TEST_F(Shapes, RefuseMismatches) {
  expect_refusal(op::add(), {narrow, x}, "an operand's width");
  expect_refusal(op::add(), {x}, "number of inputs");
  expect_refusal(op::add(), {x, 7}, "cannot read node 7");
  expect_refusal(op::Matmul{matrix(8, 32)}, {x}, "columns is 32");
  expect_refusal(op::Matmul{matrix(8, 64, 1, Type::q4_k)}, {x}, "does not divide 64");
  expect_refusal(op::Attention{16, 3, 4, 1}, {x, narrow, narrow}, "3, does not divide 16");
  expect_refusal(op::Moe{matrix(8, 64, 4), matrix(8, 64, 3), matrix(64, 8, 4), 2}, {x, narrow}, "3 instead of 4");
}

TEST_F(Shapes, RefuseZerosAndExtremes) {
  for (const int size : {0, -4, INT_MIN, INT_MAX}) {
    expect_refusal(op::Matmul{matrix(size, 64)}, {x}, "rows");
    expect_refusal(op::Rope{size}, {x, narrow}, "head size");
    expect_refusal(op::Attention{size, size, 4, 1}, {x, narrow, narrow}, "attention");
    expect_refusal(op::Conv1d{size}, {x}, "taps");
    expect_refusal(op::DeltaRule{size, 4, 8, 8}, {x, narrow, narrow}, "key heads");
  }
  expect_refusal(op::RmsNorm{{}, 1e-6F}, {x}, "does not divide");
}

TEST_F(Shapes, KeepStateBeforeOutputs) {
  const Value kept = graph.add(op::KeepOutputs{}, {x});
  expect_refusal(op::Conv1d{1, std::vector<float>(64)}, {kept}, "follows KeepOutputs");
  expect_refusal(op::add(), {kept, x}, "cannot read");
}

TEST(Expr, IsEvaluatedAndWrittenOut) {
  const Expr x = Expr::operand(0);
  const Expr g = Expr::operand(1);
  const Expr mixed = multiply_add(at_most(x, 7), at_least(g, -1e-6F), 0.1F) / (x - 1);
  EXPECT_EQ(mixed.text(), "(multiply_add(at_most(x0, 7.f), at_least(x1, -1.e-06f), 0.1f) / (x0 - 1.f))");
  EXPECT_DOUBLE_EQ(mixed.evaluate(std::array{9.0, 2.0}), (14 + double{0.1F}) / 8);
  EXPECT_EQ((x - g).substitute(std::array{g, x * x}), g - x * x);
  EXPECT_TRUE(activation::geglu(x, g).linear());
  for (const Expr& other : {x + g, x * x, x * sigmoid(x), g * 2, activation::clamped_swiglu(x, g)})
    EXPECT_FALSE(other.linear()) << other.text();
}

TEST_F(Shapes, DigestSeesEveryKindOfAttribute) {
  std::set<Digest> seen;
  const auto differs = [&](const Operator& op, const std::vector<Value>& inputs) {
    Graph copy = graph;
    copy.add(op, inputs);
    EXPECT_TRUE(seen.insert(digest(copy)).second) << seen.size();
  };
  for (const auto& op : {op::add(), op::add(2), op::add(3), op::gate(activation::glu)}) differs(op, {x, x});
  op::Moe moe{matrix(8, 64, 4), matrix(8, 64, 4), matrix(64, 8, 4), 2};
  differs(moe, {x, narrow});
  moe.activation = activation::geglu;
  differs(moe, {x, narrow});
  moe.scales = {1, 1, 1, 2};
  differs(moe, {x, narrow});
}

TEST_F(Shapes, LayersThatCacheTheSameKeysAndValuesShareTheirState) {
  const Value first = graph.add(op::Attention{16, 1, 4, 1}, {x, narrow, narrow});
  const Value windowed = graph.add(op::Attention{16, 1, 4, 1, 9}, {x, narrow, narrow});
  const Value other = graph.add(op::Attention{16, 16, 4, 1}, {x, x, x});
  const Value sharing = graph.add(op::Attention{16, 16, 4, 1}, {first, x, x});
  const Value conv = graph.add(op::Conv1d{3, std::vector<float>(192)}, {x});
  const StatePlan state(graph, [&](Value value) { return graph[value].state()->floats; });
  EXPECT_EQ(state.layout.page_bytes, 8 + 128);
  EXPECT_EQ(state.layout.window, 9);
  EXPECT_EQ(state.offsets[windowed], 0);
  EXPECT_EQ(state.offsets[sharing], state.offsets[other]);
  EXPECT_EQ(state.bytes[sharing], 0);
  EXPECT_EQ(state.bytes[conv], state.layout.recurrent_bytes);
}

TEST_F(Shapes, AStepHasRopePositionsOfItsOwnAndLimits) {
  const std::vector<Token> tokens{1, 2, 3};
  const std::vector<Coordinates> positions{{40, 40, 40}, {40, 40, 41}, {41, 41, 41}};
  const std::vector<Chunk> chunks{{.tokens = tokens, .position = 70, .outputs = 1, .coordinates = positions},
                                  {.tokens = tokens, .position = 5, .outputs = 2, .drafted = 1}};
  RunnerLimits limits{.step_tokens = 6, .step_outputs = 3, .step_drafts = 1};
  StepInputs inputs;
  inputs.assign(chunks, graph, limits);
  EXPECT_EQ(inputs.tokens[1].coordinates[0], 40);
  EXPECT_EQ(inputs.tokens[4].coordinates[0], 6);
  EXPECT_THAT(inputs.outputs, ElementsAre(2, 4, 5));
  EXPECT_THAT(inputs.drafts, ElementsAre(5));
  limits.step_drafts = 0;
  EXPECT_THAT([&] { inputs.assign(chunks, graph, limits); }, ThrowsMessage<Error>(HasSubstr("past the limits")));
}

TEST(Matrix, ReadsRowsAcrossPieces) {
  std::vector<float> numbers(32);
  std::iota(numbers.begin(), numbers.end(), 0.F);
  const std::filesystem::path path = testing::TempDir() + "hone-matrix-pieces";
  replace_file(path, {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(float)});
  const auto file = std::make_shared<File>(path);
  std::filesystem::remove(path);

  // Two matrices of three rows, in three pieces of two rows.
  const Matrix scattered{"m", Type::f32, 3, 2, 2, {{file, 80}, {file, 0}, {file, 40}}};
  EXPECT_THAT(scattered.read_floats(0, 1, 2), ElementsAre(22, 23, 0, 1));
  EXPECT_THAT(scattered.read_floats(1, 0, 3), ElementsAre(2, 3, 10, 11, 12, 13));
}

TEST(Reference, ExpertsTieToTheLowerIndex) {
  EXPECT_THAT(op::Moe{.used = 3}.route(std::vector<float>{1, 2, 1, 2, 1}), ElementsAre(Key(1), Key(3), Key(0)));
}

}  // namespace
}  // namespace hone
