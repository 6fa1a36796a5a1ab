#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "backend/gpu/kernels/records.h"
#include "graph/expr.h"

namespace hone::gpu {

// The forms of source/packed.h.
enum class Form : uint8_t { floats, halves, bfloats, bytes };
int row_bytes(Form form, int width);

// Something that a launch is given when it is made, so that one binary serves every layer.
struct Operand {
  enum class Kind : uint8_t { none, number, count, table, host_table, buffer, constant };
  Kind kind = Kind::none;
  size_t index = 0;
  Form form{};        // of a buffer's rows
  size_t offset = 0;  // bytes into a table

  static Operand number(size_t value) { return {Kind::number, value}; }
  static Operand count(Count count) { return {Kind::count, static_cast<size_t>(count)}; }
  static Operand table(Count count) { return {Kind::table, static_cast<size_t>(count)}; }

  explicit operator bool() const { return kind != Kind::none; }
  bool operator==(const Operand&) const = default;
};

// Blocks along one side of a launch: one for every `each` of a count, or `each` without one.
struct Extent {
  Operand count;
  int each = 1;
  int times = 1;  // multiplies the count
  int more = 0;   // blocks

  [[nodiscard]] int blocks(const Counts& counts) const;
};

// The generated part of a launch: calls of kernel functions, each with a job whose fields are constants or operands,
// and each for its own range of blocks along x.
class Code {
 public:
  struct Call {
    int first = 0;  // block, along x
    int blocks = 0;
    Extent y;
    Extent z;
    double weight = 0;  // the part of the launch's work that the blocks at any one x do, at most
  };

  Code(std::string file, int block_threads) : threads(block_threads), file_(std::move(file)) {}

  // One launch that runs these one after another, as source/chain.h describes. They must outlive it.
  static Code chain(std::vector<const Code*> links);

  // Lets a launch be any range of the blocks. Its first argument is then its first block, as x | y << 32, and each
  // job's `first_y` must be added to block_y(). It comes before any call.
  void allow_ranges();

  // Starts a call. `Type` names the job, and `function` takes it.
  void call(std::string_view type, std::string_view function, int blocks, Extent y = {}, Extent z = {});
  // Sets the latest call's weight, which is otherwise as if it were the only one.
  void weigh(double weight) { calls_.back().weight = weight; }

  // These set a field of the latest job, whose other fields are zero.
  void set(std::string_view field, int value) { assign(field, value == 0 ? "" : std::to_string(value)); }
  void set(std::string_view field, bool value) { assign(field, value ? "true" : ""); }
  void set(std::string_view field, float value);
  void assign(std::string_view field, std::string_view expression);
  void pass(std::string_view field, Operand operand, std::string_view type = "Address");
  // Adds it to those that source/elementwise.h evaluates, and sets the field to its number.
  void set(std::string_view field, const Expr& expression);
  // With a flag that says whether it is there.
  void pass_if(std::string_view flag, std::string_view field, Operand operand);
  void pass_result(std::string_view field, Operand operand);
  // These set the fields of a `Packed`: its shape alone, or also where it is.
  void set_rows(const std::string& field, Form form, int width);
  void pass_rows(const std::string& field, Operand rows, int width);
  void pass_result_rows(const std::string& field, Operand rows, int width);

  // These keep the largest that any call asks for.
  void define(const std::string& macro, int value);
  void reserve_shared(int bytes);

  [[nodiscard]] std::string text(const Properties& device) const;
  [[nodiscard]] std::array<int, 3> blocks(const Counts& counts) const;
  [[nodiscard]] const std::vector<Call>& calls() const { return calls_; }
  [[nodiscard]] bool ranged() const { return ranged_; }

  int threads;
  int shared_bytes = 1024;
  std::vector<Operand> arguments;
  std::vector<Operand> results;  // among them
  SplitPolicy split_policy;
  bool merges = false;  // the splits of the launch before it, which has the same `split_policy.window`

 private:
  void end_call(std::string& body) const;
  [[nodiscard]] std::string definitions() const;
  [[nodiscard]] std::string statements() const;
  [[nodiscard]] std::string chain_text() const;
  [[nodiscard]] int width() const { return calls_.empty() ? 0 : calls_.back().first + calls_.back().blocks; }

  std::string file_;
  std::map<std::string, int> macros_;
  std::vector<Expr> expressions_;
  std::string body_;
  std::string function_;  // of the latest call
  std::vector<Call> calls_;
  bool ranged_ = false;
  std::vector<const Code*> links_;
};

}  // namespace hone::gpu
