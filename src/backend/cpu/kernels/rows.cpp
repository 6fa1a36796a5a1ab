#include "backend/cpu/kernels/rows.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>

#include "backend/cpu/kernels/matmul.h"
#include "backend/cpu/kernels/workbench.h"
#include "base/overloaded.h"

namespace hone::cpu {
namespace {

// `first` is the index of its first operand.
std::string stage_text(const plan::Stage& stage, size_t first) {
  const std::string operand = fmt::format("call.operands[{}].at(r)", first);
  return std::visit(Overloaded{
                        [&](const Expr&) {
                          return fmt::format("map([&](Floats x0, int column) {{ {} }})", expression_text(stage, first));
                        },
                        [&](const op::RmsNorm& norm) {
                          return fmt::format("rms_norm<{}>({}, {:a}F)", stage.operands[0].width, operand, norm.epsilon);
                        },
                        [&](const op::Rope& rope) {
                          return fmt::format("rope<{}, {}, {}>({})", rope.head_size, stage.operands[0].width / 2,
                                             rope.pairs == op::Rope::Pairs::adjacent, operand);
                        },
                    },
                    stage.op);
}

// The sums are left to the matmuls' check, which depends on them.
std::vector<float> dequantize_input(const abi::InputFormat& format, const char* blocks, int width) {
  std::vector<float> x(width);
  if (format.element == abi::Element::bf16_pairs) {
    dequantize(Type::bf16, reinterpret_cast<const std::byte*>(blocks), x);
    return x;
  }
  for (int first = 0; first < width; first += format.block, blocks += format.block_bytes()) {
    float scale = 0;
    std::memcpy(&scale, blocks + format.block_bytes() - sizeof scale, sizeof scale);
    for (int i = 0; i < format.block; ++i) x[first + i] = scale * static_cast<float>(static_cast<int8_t>(blocks[i]));
  }
  return x;
}

}  // namespace

std::string expression_text(const plan::Stage& stage, size_t first, size_t given) {
  std::string text;
  for (size_t i = given; i < stage.operands.size(); ++i) {
    const std::string row = fmt::format("call.operands[{}].at(r)", first + i);
    const plan::Operand& operand = stage.operands[i];
    text += fmt::format("const Floats x{} = {}; ", i + 1,
                        operand.width == 1 ? "*" + row
                        : operand.run > 0  ? fmt::format("repeated<{}>({}, column)", operand.run, row)
                                           : "load<Floats>(" + row + " + column)");
  }
  return text + "return Floats(" + std::get<Expr>(stage.op).text() + ");";
}

std::string RowKernel::name() const {
  std::string name = fmt::format("rows {}", program_.width);
  for (const auto& stage : program_.stages) name += " " + stage.name();
  name += " to";
  for (const auto& format : program_.outputs) {
    if (format && format->element == abi::Element::quantised) {
      name += fmt::format(" q8({}/{}, {}/{})", format->group, format->block, format->codes.zero, format->codes.top);
    } else {
      name += format ? " bf16" : " f32";
    }
  }
  return name;
}

std::string RowKernel::instantiate(const Settings& /*settings*/) const {
  std::string body;
  for (size_t first = 0; const plan::Stage& stage : program_.stages) {
    body += fmt::format("      row.{};\n", stage_text(stage, std::exchange(first, first + stage.operands.size())));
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
  for (const plan::Stage& stage : program_.stages) {
    std::vector<In> operands;
    for (const plan::Operand& operand : stage.operands) {
      const size_t index = tables.size();
      call.operands[index] = tables.emplace_back(Table::normal(kRow + 1, operand.width, random)).rows();
      operands.emplace_back(tables[index][kRow]);
    }
    expected = stage.reference(expected, operands);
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
  constexpr int kTaskElements = 8192;  // a few microseconds: less is not worth another thread's time
  return {variant.entry, &call, rows, std::max(1, kTaskElements / program_.width)};
}

}  // namespace hone::cpu
