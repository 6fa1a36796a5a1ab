#include "backend/cpu/kernels/rows.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "backend/cpu/kernels/matmul.h"
#include "backend/cpu/kernels/workbench.h"
#include "base/overloaded.h"
#include "graph/reference.h"

namespace hone::cpu {
namespace {

constexpr float kCheckedScale = 0.75F;

std::string_view name_of(Activation activation) {
  return std::array{"silu", "sigmoid", "gelu", "clamped"}[static_cast<size_t>(activation)];
}

std::string stage_name(const RowProgram::Stage& stage) {
  const int width = stage.operand_width;
  return std::visit(Overloaded{
                        [&](const op::RmsNorm& norm) { return fmt::format("norm({}, {})", width, norm.epsilon); },
                        [&](const op::Gate& gate) { return fmt::format("{}({})", name_of(gate.activation), width); },
                        [&](const op::Add&) { return std::string("add"); },
                        [&](const op::Rope& turn) {
                          return fmt::format("rotate({}/{}{})", width, turn.head_size,
                                             turn.pairs == op::Rope::Pairs::adjacent ? " adjacent" : "");
                        },
                    },
                    stage.op);
}

std::string stage_text(const RowProgram::Stage& stage, size_t index) {
  const std::string operand = fmt::format("call.operands[{}].at(r)", index);
  const int width = stage.operand_width;
  return std::visit(
      Overloaded{
          [&](const op::RmsNorm& norm) { return fmt::format("rms_norm<{}>({}, {:a}F)", width, operand, norm.epsilon); },
          [&](const op::Gate& gate) {
            return fmt::format("gate<Gating::{}, {}>({})", name_of(gate.activation), width, operand);
          },
          [&](const op::Add&) { return fmt::format("add({}, call.scales[{}])", operand, index); },
          [&](const op::Rope& turn) {
            return fmt::format("rotate<{}, {}, {}>({})", turn.head_size, width / 2,
                               turn.pairs == op::Rope::Pairs::adjacent, operand);
          },
      },
      stage.op);
}

std::vector<float> apply(const RowProgram::Stage& stage, reference::In x, reference::In operand) {
  std::vector<float> y(x.size());
  std::visit(
      Overloaded{
          [&](const op::RmsNorm& norm) { reference::rms_norm({{operand.begin(), operand.end()}, norm.epsilon}, x, y); },
          [&](const op::Gate& gate) { reference::gate(gate.activation, x, operand, y); },
          [&](const op::Add&) { reference::add({kCheckedScale}, x, operand, y); },
          [&](const op::Rope& turn) { reference::rotate(turn, x, operand, y); },
      },
      stage.op);
  return y;
}

// The sums are left to the matmuls' check, which depends on them.
std::vector<float> dequantize_input(const abi::InputFormat& format, const char* blocks, int width) {
  std::vector<float> x(width);
  for (int first = 0; first < width; first += format.block, blocks += format.block_bytes()) {
    float scale = 0;
    std::memcpy(&scale, blocks + format.block_bytes() - sizeof scale, sizeof scale);
    for (int i = 0; i < format.block; ++i) x[first + i] = scale * static_cast<float>(static_cast<int8_t>(blocks[i]));
  }
  return x;
}

}  // namespace

std::string RowKernel::name() const {
  std::string name = fmt::format("rows {}", program_.width);
  for (const auto& stage : program_.stages) name += " " + stage_name(stage);
  name += " to";
  for (const auto& format : program_.outputs) {
    name += format
                ? fmt::format(" q8({}/{}, {}/{})", format->group, format->block, format->codes.zero, format->codes.top)
                : " f32";
  }
  return name;
}

std::string RowKernel::instantiate(const Settings& /*settings*/) const {
  std::string body;
  for (size_t i = 0; i < program_.stages.size(); ++i) {
    body += fmt::format("      row.{};\n", stage_text(program_.stages[i], i));
  }
  for (size_t i = 0; i < program_.outputs.size(); ++i) {
    const auto& format = program_.outputs[i];
    body += fmt::format("      row.{}(call.outputs[{}].at(r));\n",
                        format ? fmt::format("quantize<{}>", source_text(*format)) : "write", i);
  }
  const std::string program = fmt::format(R"(struct Program {{
  static void run(const RowArguments& call, int first, int last) {{
    for (int r = first; r < last; ++r) {{
      Row<{}> row(call.input.at(r));
{}    }}
  }}
}};)",
                                          program_.width, body);
  return instance_text("rows.h", program, "Program", "RowArguments");
}

bool RowKernel::check(const Variant& variant) const {
  constexpr int kRow = 1;
  std::mt19937 random;
  const Table input = Table::normal(kRow + 1, program_.width, random);
  std::vector<float> expected(input[kRow].begin(), input[kRow].end());
  abi::RowArguments call{.input = input.rows()};

  std::vector<Table> tables;
  for (size_t i = 0; i < program_.stages.size(); ++i) {
    const Table& operand = tables.emplace_back(Table::normal(kRow + 1, program_.stages[i].operand_width, random));
    call.operands[i] = operand.rows();
    call.scales[i] = kCheckedScale;
    expected = apply(program_.stages[i], expected, operand[kRow]);
  }
  for (size_t i = 0; i < program_.outputs.size(); ++i) {
    call.outputs[i] = tables.emplace_back(Table::floats(kRow + 1, program_.width)).rows();
  }
  variant.entry(&call, 0, kRow + 1);

  for (size_t i = 0; i < program_.outputs.size(); ++i) {
    const auto& format = program_.outputs[i];
    RelativeError error;
    if (format) {
      error.add(dequantize_input(*format, call.outputs[i].at<char>(kRow), program_.width), expected);
    } else {
      error.add({call.outputs[i].at(kRow), expected.size()}, expected);
    }
    if (!(error.value() < (format ? 0.04 : 1e-5))) return false;
  }
  return true;
}

Work RowKernel::work(const Variant& variant, const abi::RowArguments& call, int rows) const {
  constexpr int kTaskElements = 16384;  // a few microseconds: less is not worth another thread's time
  return {variant.entry, &call, rows, std::max(1, kTaskElements / program_.width)};
}

}  // namespace hone::cpu
