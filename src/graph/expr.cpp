#include "graph/expr.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace hone {
namespace {

struct Function {
  std::string_view text;
  double (*evaluate)(double a, double b, double c);
};

// In the order of Expr::Kind, from `add` on.
constexpr std::array<Function, 10> kFunctions{{
    {"({} + {})", [](double a, double b, double) { return a + b; }},
    {"({} - {})", [](double a, double b, double) { return a - b; }},
    {"({} * {})", [](double a, double b, double) { return a * b; }},
    {"({} / {})", [](double a, double b, double) { return a / b; }},
    {"sigmoid({})", [](double a, double, double) { return 1 / (1 + std::exp(-a)); }},
    {"softplus({})", [](double a, double, double) { return std::max(a, 0.0) + std::log1p(std::exp(-std::abs(a))); }},
    {"square_root({})", [](double a, double, double) { return std::sqrt(a); }},
    {"at_most({}, {})", [](double a, double b, double) { return a > b ? b : a; }},
    {"at_least({}, {})", [](double a, double b, double) { return a < b ? b : a; }},
    {"multiply_add({}, {}, {})", [](double a, double b, double c) { return a * b + c; }},
}};

const Function& function(auto kind) { return kFunctions[static_cast<size_t>(kind) - 2]; }

}  // namespace

double Expr::evaluate(std::span<const double> operands) const {
  if (arguments_.empty()) return kind_ == Kind::constant ? value_ : operands[static_cast<size_t>(value_)];
  std::array<double, 3> values{};
  for (size_t i = 0; i < arguments_.size(); ++i) values[i] = arguments_[i].evaluate(operands);
  return function(kind_).evaluate(values[0], values[1], values[2]);
}

Expr Expr::substitute(std::span<const Expr> operands) const {
  if (kind_ == Kind::operand) return operands[static_cast<size_t>(value_)];
  Expr result(kind_, {}, value_);
  for (const Expr& argument : arguments_) result.arguments_.push_back(argument.substitute(operands));
  return result;
}

std::string Expr::text() const {
  if (arguments_.empty()) return kind_ == Kind::constant ? fmt::format("{:#}f", value_) : fmt::format("x{}", value_);
  std::array<std::string, 3> texts;
  for (size_t i = 0; i < arguments_.size(); ++i) texts[i] = arguments_[i].text();
  return fmt::format(fmt::runtime(function(kind_).text), texts[0], texts[1], texts[2]);
}

int Expr::uses(int operand) const {
  int count = *this == Expr::operand(operand) ? 1 : 0;
  for (const Expr& argument : arguments_) count += argument.uses(operand);
  return count;
}

bool Expr::linear() const {
  if (kind_ != Kind::multiply) return *this == operand(0);
  return uses(0) == 1 && (arguments_[0].linear() || arguments_[1].linear());
}

}  // namespace hone
