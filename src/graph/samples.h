#pragma once

#include <cmath>
#include <random>
#include <span>
#include <vector>

#include "hone/request.h"

// For checking a kernel against its reference.
namespace hone {

inline std::vector<float> normal_floats(size_t count, std::mt19937& random, float mean = 0, float deviation = 1) {
  std::vector<float> numbers(count);
  std::normal_distribution normal(mean, deviation);
  for (float& number : numbers) number = normal(random);
  return numbers;
}

inline std::vector<Token> random_tokens(size_t count, size_t vocabulary, std::mt19937& random) {
  std::vector<Token> tokens(count);
  for (Token& token : tokens) token = static_cast<Token>(random() % vocabulary);
  return tokens;
}

// |actual - expected| / |expected| over many rows; NaN if any element is.
class RelativeError {
 public:
  void add(std::span<const float> actual, std::span<const float> expected) {
    for (size_t i = 0; i < expected.size(); ++i) {
      difference_ += std::pow(double{actual[i]} - expected[i], 2);
      size_ += std::pow(expected[i], 2);
    }
  }
  [[nodiscard]] double value() const { return std::sqrt(difference_ / size_); }

 private:
  double difference_ = 0;
  double size_ = 0;
};

}  // namespace hone
