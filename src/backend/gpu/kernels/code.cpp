#include "backend/gpu/kernels/code.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

#include "base/numbers.h"

namespace hone::gpu {

int row_bytes(Form form, int width) {
  return round_up(form == Form::floats ? 4 * width : form == Form::bytes ? width + width / 4 : 2 * width, 16);
}

int Extent::blocks(const Counts& counts) const {
  return count ? ceil_div(counts[static_cast<Count>(count.index)] * times, each) + more : each;
}

Code Code::chain(std::vector<const Code*> links) {
  constexpr int kOwnSharedBytes = 32;
  Code code("chain.h", 0);
  code.arguments.resize(1 + links.size());
  for (const Code* link : links) {
    code.threads = std::max(code.threads, link->threads);
    code.reserve_shared(link->shared_bytes + kOwnSharedBytes);
    code.arguments.insert(code.arguments.end(), link->arguments.begin(), link->arguments.end());
  }
  code.define("RESIDENT_BLOCKS", 2);
  code.links_ = std::move(links);
  return code;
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

void Code::set_rows(const std::string& field, Form form, int width) {
  set(field + ".form", static_cast<int>(form));
  set(field + ".width", width);
  set(field + ".row_bytes", row_bytes(form, width));
}

void Code::pass_rows(const std::string& field, Operand rows, int width) {
  set_rows(field, rows.form, width);
  pass(field + ".rows", rows);
}

void Code::pass_result_rows(const std::string& field, Operand rows, int width) {
  pass_rows(field, rows, width);
  results.push_back(rows);
}

void Code::define(const std::string& macro, int value) { macros_[macro] = std::max(macros_[macro], value); }
void Code::reserve_shared(int bytes) { shared_bytes = std::max(shared_bytes, round_up(bytes, 16)); }

std::string Code::definitions() const {
  std::string text;
  for (const auto& [name, value] : macros_) text += fmt::format("#define {} {}\n", name, value);
  text += fmt::format("#define THREADS {}\n#define EXPRESSIONS", threads);
  for (size_t i = 0; i < expressions_.size(); ++i)
    text += fmt::format(" if (expression == {}) return {};", i + 1, expressions_[i].text());
  return text + '\n';
}

std::string Code::statements() const {
  std::string text = fmt::format("int block = block_x(){};\n{}", ranged_ ? " + int(ARGUMENT(0))" : "", body_);
  end_call(text);
  return text;
}

// Each link has a namespace, in which it includes its own sources under its own macros.
std::string Code::chain_text() const {
  std::string links;
  std::string entry = "BEGIN_KERNEL\nconst int link = enter_chain(arguments);\n";
  for (size_t index = 0, first_argument = 1 + links_.size(); const Code* link : links_) {
    links += fmt::format("#undef THREADS\n#undef EXPRESSIONS\n{}#define LINK {}\n#define FIRST_ARGUMENT {}\n",
                         link->definitions(), index, first_argument);
    links += fmt::format("namespace link{} {{\n#include \"link.h\"\n#include \"{}\"\n", index, link->file_);
    links += fmt::format("FN void run(const Arguments& arguments) {{\n{}}}\n}}  // namespace\n", link->statements());
    for (const auto& [name, value] : link->macros_) links += fmt::format("#undef {}\n", name);
    links += "#undef LINK\n#undef FIRST_ARGUMENT\n";
    entry += fmt::format("if (link == {0}) {{\n  if (is_spare({1})) return;\n  link{0}::run(arguments);\n", index,
                         link->threads);
    entry += fmt::format("  leave_link(arguments, {});\n}}\n", index++);
    first_argument += link->arguments.size();
  }
  return fmt::format("#define LINKS {}\n#include \"chain.h\"\n{}", links_.size(), links) +
         fmt::format("#undef THREADS\n#define THREADS {}\n{}", threads, entry);
}

std::string Code::text(const Properties& device) const {
  constexpr std::array kPreludes{"cuda.h", "glsl.h", "metal.h"};
  std::string text = fmt::format("{}\n#define LANES {}\n#define TILE {}\n#define SHARED_BYTES {}\n", device.defines,
                                 device.lanes, device.tile, shared_bytes);
  text += fmt::format("#define ARGUMENTS {}\n{}#include \"{}\"\n", arguments.size(), definitions(),
                      kPreludes[static_cast<int>(device.api)]);
  text += links_.empty() ? fmt::format("#include \"{}\"\nBEGIN_KERNEL\n{}", file_, statements()) : chain_text();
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
