#include "backend/gpu/kernels/code.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "base/numbers.h"

namespace hone::gpu {

int Extent::blocks(const Counts& counts) const {
  return count ? ceil_div(counts[static_cast<Count>(count.index)], each) : each;
}

void Code::allow_ranges() {
  ranged_ = true;
  arguments.push_back(Operand::number(0));
}

void Code::call(std::string_view type, std::string_view function, int blocks, Extent y, Extent z) {
  end_call(body_);
  function_ = function;
  calls_.push_back({width(), blocks, y, z, 1.0 / blocks});
  body_ += fmt::format("if (block >= {} && block < {}) {{\n  {} job = {{}};\n", calls_.back().first, width(), type);
  if (ranged_) assign("first_y", "int(ARGUMENT(0) >> 32)");
}

void Code::end_call(std::string& body) const {
  if (!calls_.empty()) body += fmt::format("  {}(job, block - {});\n}}\n", function_, calls_.back().first);
}

void Code::set(std::string_view field, float value) {
  assign(field, fmt::format("bits_float({:#x}u)", std::bit_cast<uint32_t>(value)));
}

void Code::set(std::string_view field, const Expr& expression) {
  const auto index = std::ranges::find(expressions_, expression) - expressions_.begin();
  if (index == std::ssize(expressions_)) expressions_.push_back(expression);
  set(field, static_cast<int>(index) + 1);
}

void Code::assign(std::string_view field, std::string_view expression) {
  if (!expression.empty()) body_ += fmt::format("  job.{} = {};\n", field, expression);
}

// Equal operands are not merged: the text must not depend on which layer it was made for.
void Code::pass(std::string_view field, Operand operand, std::string_view type) {
  if (!operand) return;
  assign(field, fmt::format("{}(ARGUMENT({}))", type, arguments.size()));
  arguments.push_back(operand);
}

void Code::pass_if(std::string_view flag, std::string_view field, Operand operand) {
  set(flag, static_cast<bool>(operand));
  pass(field, operand);
}

void Code::pass_result(std::string_view field, Operand operand) {
  pass(field, operand);
  results.push_back(operand);
}

void Code::define(const std::string& macro, int value) { macros_[macro] = std::max(macros_[macro], value); }
void Code::reserve_shared(int bytes) { shared_bytes = std::max(shared_bytes, round_up(bytes, 16)); }

std::string Code::text(const Properties& device) const {
  constexpr std::array kPreludes{"cuda.h", "glsl.h", "metal.h"};
  std::map<std::string, int> macros = macros_;
  macros.insert({{"THREADS", threads},
                 {"LANES", device.lanes},
                 {"SHARED_BYTES", shared_bytes},
                 {"ARGUMENTS", static_cast<int>(arguments.size())},
                 {"TILE", device.tile}});
  std::string text = device.defines + '\n';
  for (const auto& [name, value] : macros) text += fmt::format("#define {} {}\n", name, value);
  text += "#define EXPRESSIONS";
  for (size_t i = 0; i < expressions_.size(); ++i)
    text += fmt::format(" if (expression == {}) return {};", i + 1, expressions_[i].text());
  text += fmt::format("\n#include \"{}\"\n#include \"{}\"\n", kPreludes[static_cast<int>(device.api)], file_);
  text += fmt::format("BEGIN_KERNEL\nint block = block_x(){};\n{}", ranged_ ? " + int(ARGUMENT(0))" : "", body_);
  end_call(text);
  return text + "END_KERNEL\n";
}

std::array<int, 3> Code::blocks(const Counts& counts) const {
  std::array blocks{width(), 1, 1};
  for (const Call& call : calls_) {
    blocks[1] = std::max(blocks[1], call.y.blocks(counts));
    blocks[2] = std::max(blocks[2], call.z.blocks(counts));
  }
  return blocks;
}

}  // namespace hone::gpu
