#include "graph/operator.h"

#include "base/fail.h"

namespace hone {

void Shapes::begin(std::string_view subject, int inputs) {
  subject_ = subject;
  equal("the number of inputs", std::ssize(widths_), inputs);
}

void Shapes::refuse(const std::string& fault) const {
  fail("the model cannot be computed: in {}, {}; download or convert it again", subject_, fault);
}

void Shapes::require(bool holds, std::string_view what, double value) const {
  if (!holds) refuse(fmt::format("{} is {:g}", what, value));
}

void Shapes::equal(std::string_view what, int64_t value, int64_t expected) const {
  if (value != expected) refuse(fmt::format("{} is {} instead of {}", what, value, expected));
}

void Shapes::within(std::string_view what, int64_t value, int64_t most) const {
  if (value < 1 || value > most) refuse(fmt::format("{} is {}, outside 1 to {}", what, value, most));
}

void Shapes::divides(std::string_view what, int64_t part, int64_t whole) const {
  if (part < 1 || whole % part != 0) refuse(fmt::format("{}, {}, does not divide {}", what, part, whole));
}

void Shapes::floats(std::string_view what, std::span<const float> values, int64_t length) const {
  equal(fmt::format("the length of {}", what), std::ssize(values), length);
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
    refuse(fmt::format("{} holds a NaN or an infinity", what));
  }
}

void Shapes::optional_floats(std::string_view what, std::span<const float> values, int64_t length) const {
  if (!values.empty()) floats(what, values, length);
}

void Shapes::matrix(const Matrix& matrix, int64_t count, int most_rows) const {
  within("the number of rows", matrix.rows, most_rows);
  within("the number of columns", matrix.columns, kMaxWidth);
  equal("the number of matrices", matrix.count, count);
  optional_floats("the list of scales", matrix.scales, count);
  divides("the type's block", type_info(matrix.type).block, matrix.columns);
  divides("the number of pieces", std::ssize(matrix.pieces), count * matrix.rows);
}

}  // namespace hone
