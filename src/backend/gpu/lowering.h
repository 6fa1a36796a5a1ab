#pragma once

#include <deque>
#include <map>
#include <optional>

#include "backend/gpu/kernels/attention.h"
#include "backend/gpu/kernels/matmul.h"
#include "backend/gpu/plan.h"

namespace hone::gpu {

// Turns the planner's groups into kernels. What is particular to a GPU is that a launch is dear. So a group of row
// operators is put off, and each reader runs it as its prologue if it can. A matmul is put off too, until its reader
// says in which form it wants the result.
class Lowering final : public plan::Backend<Stage> {
 public:
  Lowering(Plans& plans, const Target& target, const Options& options);

  // Whether it can lower a group. With `cached`, the group's experts lie in the expert cache.
  static bool has_kernel(const Target& target, const Graph& graph, const plan::Group& group, bool cached);

  [[nodiscard]] bool supports(const Graph& graph, const plan::Group& group) const override;
  [[nodiscard]] size_t state_bytes(Value value) const override;
  std::vector<Stage> lower(std::span<const plan::Group> groups) override;
  bool join(Stage& stage, Stage& other) const override;

 private:
  struct Result {
    Value value = -1;  // none for a step within an operator
    int width = 0;
    int each = 1;  // rows for a token
    int readers = 1;
    Form kept{};                       // the form that all others are made from
    std::optional<RowProgram> rows;    // what is put off: this,
    std::optional<MatmulSpec> matmul;  // or this
    Result* matmul_input = nullptr;
    bool tiled = false;  // that matmul is a GEMM
    std::map<Form, Operand> forms;
    Operand replayed;
  };
  // Of a buffer, after the forms of rows.
  enum Contents : uint8_t { kChoices = 8, kLists, kQueries, kPartials, kSelected, kOrder };

  // Buffers and stages, in lower_rows.cpp.
  static plan::BufferId id(Operand buffer) { return static_cast<plan::BufferId>(buffer.index); }
  [[nodiscard]] int capacity() const;
  [[nodiscard]] Form kept_form(Value value) const;
  // With room for `rows`, or else for the plan's tokens.
  Operand add_buffer(size_t row_bytes, int contents, Home home = kDevice, std::optional<int> rows = {});
  Operand add_rows(Form form, int width, Home home = kDevice, int each = 1);
  Operand constant(const Matrix& matrix);
  Operand constant(In floats);
  Stage& emit(std::unique_ptr<Kernel> kernel);
  // Makes a stage wait for an earlier one, of whose results it reads none.
  void order(size_t earlier, size_t later);
  // A node's result, from the stage just emitted.
  Result held(Value value, Operand buffer);

  // What has been put off, likewise. These emit whatever the result takes.
  Operand form(Result& result, Form wanted);
  Operand kept(Result& result) { return form(result, result.kept); }
  Operand floats(Result& result) { return form(result, Form::floats); }
  RowProgram plain(Result& result) { return {.width = result.width, .x = kept(result)}; }
  RowProgram program_for(Result& result, Form wanted);
  [[nodiscard]] bool precedes(const RowProgram& program, Operand buffer) const;
  void emit_matmul(Result& result, Form wanted);
  Result matmul(MatmulSpec spec, const Matrix& weight, In bias, Result& x);

  // Between the host and the device, in lower.cpp.
  void upload_tables();
  void download_logits();
  Operand copy(Operand from, int width, Home home, Operand maxima = {});
  // Returns where on the host its result is.
  Operand emit_host(HostWork work, std::span<const Operand> inputs, int width);
  Operand collect(Operand result, int width);
  Result on_host(Value value);

  // Groups, likewise.
  Result lower(const plan::Group& group);
  Result lower(const op::KeepOutputs& op, const Node& node);
  Result lower(const op::Matmul& op, const Node& node);
  Result lower(const op::BatchedMatmul& op, const Node& node);
  Result lower(const op::Attention& op, const Node& node);
  Result lower(const auto& /*op*/, const Node& node) { return lower_node(node); }
  Result lower_node(const Node& node);
  [[nodiscard]] AttentionSpec attention_spec(Value value) const;
  Operand drafted_rows(const Value& input);

  // Experts, in lower_experts.cpp.
  static bool lists_experts(const Target& target, const op::Moe& op);
  [[nodiscard]] std::optional<int> cached_layer(Value value) const;
  Result lower(const op::Moe& op, const Node& node);
  void emit_uploads(int layer, Operand logits);
  Operand emit_routing(MatmulSpec& spec);
  Result expert_matmuls(const op::Moe& op, MatmulSpec spec, bool tiled, Result& x);

  Plan& plan_;
  const Graph& graph_;
  const std::vector<Value>& origins_;
  const std::vector<Value>& cached_;
  Constants& constants_;
  Target target_;
  const Options& options_;
  std::vector<Form> narrow_forms_;

  Value here_ = 0;  // the node that is being lowered
  Section section_ = kUpload;
  Operand last_replay_;
  std::optional<size_t> last_collection_;  // the stage that ended the cached layer before this one
  std::vector<Stage> stages_;
  std::vector<Result> results_;  // [value]
  std::deque<Result> inner_;
  std::map<std::pair<int, size_t>, int> kinds_;
  std::map<StateKind, const op::Attention*> attention_;
};

}  // namespace hone::gpu
