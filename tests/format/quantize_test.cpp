#include "format/quantize.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <vector>

namespace hone {
namespace {

constexpr std::array kTypes{Type::q4_k, Type::q5_k, Type::q6_k, Type::q5_0, Type::q5_1, Type::q8_0};

// The root of the squared error, over that of the squared weights.
double round_trip_error(Type type, const std::vector<float>& weights) {
  std::vector<std::byte> stored(type_info(type).bytes(weights.size()));
  quantize(type, weights, stored.data());
  std::vector<float> back(weights.size());
  dequantize(type, stored.data(), back);
  double errors = 0;
  double squares = 1e-30;
  for (size_t i = 0; i < weights.size(); ++i) {
    errors += std::pow(back[i] - weights[i], 2);
    squares += std::pow(weights[i], 2);
  }
  return std::sqrt(errors / squares);
}

TEST(Quantize, EachBitHalvesTheError) {
  std::mt19937 random;
  for (const float deviation : {0.02F, 5.F}) {
    std::vector<float> weights(8192);
    for (float& weight : weights) weight = std::normal_distribution(0.F, deviation)(random);
    for (const Type type : kTypes)
      EXPECT_LT(round_trip_error(type, weights), 1.35 / (1 << type_info(type).scheme.code_bits))
          << type_info(type).name;
  }
}

TEST(Quantize, KeepsConstantsAndLoneWeights) {
  std::vector<float> lone(256);
  lone[77] = -3;
  for (const Type type : kTypes) {
    for (const float constant : {0.F, 0.5F, -0.5F})
      EXPECT_LT(round_trip_error(type, std::vector(256, constant)), 0.01) << type_info(type).name << " " << constant;
    EXPECT_LT(round_trip_error(type, lone), 0.01) << type_info(type).name;
  }
}

}  // namespace
}  // namespace hone
