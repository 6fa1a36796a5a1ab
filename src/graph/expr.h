#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace hone {

// A formula for one element, over the operands x0, x1 and so on. It is written with ordinary arithmetic, as in
// `x * (g * sigmoid(g))`. The reference evaluates it, and every back end compiles its text.
class Expr {
 public:
  Expr(float constant = 0) : value_(constant) {}
  static Expr operand(int index) { return {Kind::operand, {}, static_cast<float>(index)}; }

  friend Expr operator+(const Expr& a, const Expr& b) { return {Kind::add, {a, b}}; }
  friend Expr operator-(const Expr& a, const Expr& b) { return {Kind::subtract, {a, b}}; }
  friend Expr operator*(const Expr& a, const Expr& b) { return {Kind::multiply, {a, b}}; }
  friend Expr operator/(const Expr& a, const Expr& b) { return {Kind::divide, {a, b}}; }
  friend Expr sigmoid(const Expr& x) { return {Kind::sigmoid, {x}}; }
  friend Expr softplus(const Expr& x) { return {Kind::softplus, {x}}; }
  friend Expr square_root(const Expr& x) { return {Kind::square_root, {x}}; }
  // These two leave a NaN in `x` as it is.
  friend Expr at_most(const Expr& x, const Expr& limit) { return {Kind::at_most, {x, limit}}; }
  friend Expr at_least(const Expr& x, const Expr& limit) { return {Kind::at_least, {x, limit}}; }
  // a * b + c. The CPU contracts nothing else.
  friend Expr multiply_add(const Expr& a, const Expr& b, const Expr& c) { return {Kind::multiply_add, {a, b, c}}; }

  bool operator==(const Expr&) const = default;

  [[nodiscard]] double evaluate(std::span<const double> operands) const;
  // With an expression in the place of each operand.
  [[nodiscard]] Expr substitute(std::span<const Expr> operands) const;
  // Valid in C++, CUDA, GLSL and Metal, given the functions above from each back end's source/maths.h.
  [[nodiscard]] std::string text() const;
  // How often it reads an operand.
  [[nodiscard]] int uses(int operand) const;
  // Whether scaling x0 scales the result alike.
  [[nodiscard]] bool linear() const;

 private:
  enum class Kind : uint8_t {
    constant,
    operand,
    add,
    subtract,
    multiply,
    divide,
    sigmoid,
    softplus,
    square_root,
    at_most,
    at_least,
    multiply_add
  };

  Expr(Kind kind, std::vector<Expr> arguments, float value = 0)
      : kind_(kind), value_(value), arguments_(std::move(arguments)) {}

  Kind kind_ = Kind::constant;
  float value_;  // of a constant; or an operand's index
  std::vector<Expr> arguments_;
};

}  // namespace hone
