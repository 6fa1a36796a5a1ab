#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <numeric>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/cost.h"
#include "graph/matrix.h"
#include "graph/state_layout.h"
#include "graph/step_inputs.h"

// What operators are written with. An operator is a struct of attributes in graph/ops/, with these members:
//
//   int64_t shape(Shapes&) const               checks itself against its inputs, and gives its result's width
//   void reference(const ReferenceCall&) const    its meaning for one token, in the plainest code, with sums in double
//
// and any of these:
//
//   StateSpec state() const                    what it keeps from one token to the next
//   Cost cost(int depth) const                 of one token, but for reading and writing that state
//   std::vector<const Matrix*> matrices() const   that a back end must load
//   Value decompose(auto& graph, std::span<const Value> inputs) const   adds the same in simpler operators
namespace hone {

// The result of a node, named by its index: one row of floats for each token of a step.
using Value = int;

// No row or matrix side is longer, so the product of two never overflows.
constexpr int kMaxWidth = 1 << 22;
constexpr int kMaxHeadSize = 1 << 10;

// The widths of an operator's inputs, and the checks of a shape rule. Each throws an Error that names the fault.
class Shapes {
 public:
  explicit Shapes(std::vector<int64_t> widths) : widths_(std::move(widths)) {}

  int64_t operator[](size_t input) const { return widths_[input]; }

  // Comes first. `subject` names the operator in messages.
  void begin(std::string_view subject, int inputs);

  void require(bool holds, std::string_view what, double value) const;
  void equal(std::string_view what, int64_t value, int64_t expected) const;
  void within(std::string_view what, int64_t value, int64_t most) const;  // from 1
  void divides(std::string_view what, int64_t part, int64_t whole) const;
  void floats(std::string_view what, std::span<const float> values, int64_t length) const;  // all finite
  void optional_floats(std::string_view what, std::span<const float> values, int64_t length) const;
  void matrix(const Matrix& matrix, int64_t count, int most_rows = kMaxWidth) const;

 private:
  [[noreturn]] void refuse(const std::string& fault) const;

  std::vector<int64_t> widths_;
  std::string_view subject_;
};

using In = std::span<const float>;
using Out = std::span<float>;

// One token's operands. Sizes are not checked, and `out` must not overlap an input.
struct ReferenceCall {
  // For an operator with a KV cache, the cached inputs hold every position up to the last that the token sees.
  std::vector<In> inputs;
  Out out;
  Out state;  // recurrent
  TokenInput token;
  int ahead = 0;  // of those positions, how many follow the token's own
};

// For references.
namespace reference {

inline double dot(In a, In b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0, std::plus(), std::multiplies<double>());
}

inline double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

inline double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

inline void softmax(std::span<double> scores) {
  const double best = std::ranges::max(scores);
  for (double& score : scores) score = std::exp(score - best);
  const double total = std::accumulate(scores.begin(), scores.end(), 0.0);
  for (double& score : scores) score /= total;
}

// Row `index` of rows of `size` elements.
template <class T>
std::span<T> row(std::span<T> rows, size_t index, size_t size) {
  return rows.subspan(index * size, size);
}

inline void accumulate(std::span<double> sums, double factor, In terms) {
  for (size_t i = 0; i < sums.size(); ++i) sums[i] += factor * terms[i];
}

// The indices of the scores, highest first. Ties go to the lower index.
inline std::vector<int> ranking(std::span<const double> scores) {
  std::vector<int> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int index) { return scores[index]; });
  return order;
}

// Multiplies by Sylvester's Hadamard matrix. Twice over, that multiplies by the length, which is a power of two.
template <class T>
void walsh_hadamard(std::span<T> x) {
  for (size_t bit = 1; bit < x.size(); bit *= 2) {
    for (size_t i = 0; i < x.size(); ++i) {
      if ((i & bit) == 0) x[i + bit] = std::exchange(x[i], x[i] + x[i + bit]) - x[i + bit];
    }
  }
}

inline void store(std::span<const double> sums, Out out) {
  std::ranges::transform(sums, out.begin(), [](double sum) { return static_cast<float>(sum); });
}

}  // namespace reference
}  // namespace hone
