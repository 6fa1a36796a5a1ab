#include <gtest/gtest.h>

#include "backend/made_up_model.h"
#include "place/cut.h"
#include "plan/cost.h"

namespace hone::place {
namespace {

// Twelve layers, of which the seventh has another type.
Graph layers() {
  RandomGraph model;
  Value x = model.embed(64);
  for (int layer = 0; layer < 12; ++layer)
    x = model.add(x, model.matmul(model.norm(x, 64), 64, layer == 6 ? Type::q4_0 : Type::q8_0));
  model.matmul(model.graph.add(op::KeepOutputs{}, {x}), RandomGraph::kVocabulary);
  return std::move(model.graph);
}

std::vector<Type> types_of(const Graph& graph) {
  std::vector<Type> types;
  for (const Matrix* matrix : graph.matrices()) types.push_back(matrix->type);
  return types;
}

TEST(SampleLayers, KeepsOneOfEachKindAsFarAsMemoryAllows) {
  using enum Type;
  const Graph whole = layers();
  EXPECT_EQ(types_of(sample_layers(whole, 0, SIZE_MAX)), (std::vector{q8_0, q8_0, q4_0, f16}));
  EXPECT_EQ(types_of(sample_layers(whole, SIZE_MAX, 0)), (std::vector{q8_0, f16}));
  EXPECT_EQ(types_of(sample_layers(whole, SIZE_MAX, SIZE_MAX)), types_of(whole));
}

TEST(DecodeStepBytes, SequencesShareWeightsAndNotState) {
  const MadeUpModel model(40);
  const StateLayout layout{.recurrent_bytes = 1000};
  const auto weights = [&](int sequences) { return decode_step_bytes(model.graph, {}, 0, sequences); };
  EXPECT_DOUBLE_EQ(decode_step_bytes(model.graph, layout, 0, 1), token_cost(model.graph, layout, 0).bytes);
  EXPECT_DOUBLE_EQ(decode_step_bytes(model.graph, layout, 0, 5) - weights(5), 5 * state_traffic(layout, 0));
  EXPECT_GT(weights(2), 1.3 * weights(1));
  EXPECT_NEAR(weights(1000), static_cast<double>(weight_bytes(model.graph)), 1);
}

}  // namespace
}  // namespace hone::place
