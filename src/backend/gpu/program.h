#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>

#include "backend/gpu/chains.h"
#include "backend/gpu/expert_cache.h"
#include "backend/gpu/modules.h"
#include "backend/gpu/submissions.h"
#include "backend/gpu/tables.h"
#include "backend/gpu/weights.h"
#include "tune/results.h"

namespace hone::gpu {

// A kernel, and all the stages that run it.
struct CompiledKernel {
  std::vector<const Stage*> stages;
  std::vector<const Stage*> replays;  // those that apply accepted drafts to the recurrent state
  Settings settings;
  std::shared_ptr<Binary> binary;

  [[nodiscard]] const Kernel& kernel() const { return *stages[0]->kernel; }
};

// A graph on a device: its plans, kernels, weights and scratch memory, and the inputs of the latest step.
class Program {
 public:
  // Compiles the kernels, which are still to be checked.
  Program(std::shared_ptr<Device> device, const Graph& graph, Options options);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  // Writes a step's tables and rows where its first launches will fetch them.
  // `alter` lets a check split attention in other ways than the kernels ask for.
  void begin(std::span<const Chunk> chunks, const std::function<void(SplitPolicy&)>& alter = {});
  // Writes the table for the accepted drafts of that step, which count as a step of no tokens.
  void begin_replay(std::span<const int> accepted);
  [[nodiscard]] const Counts& counts() const { return tables_.counts(); }
  [[nodiscard]] const Tables& tables() const { return tables_; }
  // Copies the tables to the device, for a caller that runs launches without the step's first ones.
  void upload(const Tables& tables);
  // The step's stages, in order.
  [[nodiscard]] std::vector<const Stage*> stages() const;
  // Those stages, ready to run in this step or any later one of the same StepShape. Attention must come with its merge,
  // if it is to give the right result. `alter` lets a check cut the launches into other submissions.
  [[nodiscard]] Submissions prepare(std::span<const Stage* const> stages,
                                    const std::function<void(Work&)>& alter = {}) const;
  // The whole step likewise, with its chains.
  [[nodiscard]] Submissions prepare_step() const;
  // Rows of a buffer that a stage has written.
  [[nodiscard]] std::vector<float> download(const Stage& stage, const Held& held, int first, int count) const;
  // Zeroes every buffer.
  void clear();
  [[nodiscard]] float* logits() const;
  [[nodiscard]] std::span<float> maxima(int output) const;
  [[nodiscard]] std::span<const float> hidden(int output) const;

  // The program then has no chains.
  void use(CompiledKernel& compiled, const Settings& settings, std::shared_ptr<Binary> binary);
  [[nodiscard]] std::map<std::string, CompiledKernel>& kernels() { return kernels_; }
  [[nodiscard]] const std::map<const Stage*, Chain>& chains() const { return chains_; }  // by their first stages
  [[nodiscard]] const Settings& settings_of(const Stage& stage) const { return bound_.at(&stage).compiled->settings; }
  [[nodiscard]] const Plan& plan_of(const Stage& stage) const { return plans_[bound_.at(&stage).workload]; }
  [[nodiscard]] ExpertCache* experts() const { return experts_.get(); }  // or null
  [[nodiscard]] std::string explain() const;

  [[nodiscard]] Device& device() const { return *device_; }
  [[nodiscard]] const Graph& graph() const { return plans_.decomposed.graph; }
  [[nodiscard]] const Options& options() const { return options_; }
  [[nodiscard]] const Plans& plans() const { return plans_; }
  [[nodiscard]] const TuningResults& results() const { return results_; }
  [[nodiscard]] Modules& modules() { return modules_; }
  [[nodiscard]] ThreadPool& pool() { return pool_; }

 private:
  struct Bound {
    Workload workload{};
    CompiledKernel* compiled = nullptr;
    std::optional<Code> code;
  };

  // A stage of the host's has no Work.
  using Works = std::vector<std::pair<const Stage*, Work>>;

  void compile();
  void compile_chains();
  void choose_split_policies();
  void lay_out_memory();
  void load_host_nodes();
  [[nodiscard]] bool is_idle(const Stage& stage) const;
  [[nodiscard]] Works works_of(std::span<const Stage* const> stages) const;
  void add(Submissions& submissions, const Stage& stage, const Work& work) const;
  void compute_on_host(const Stage& stage) const;
  void fill_rows(const Node& node, float* rows);
  [[nodiscard]] Work work(const Stage& stage, const Pass* pass) const;
  [[nodiscard]] std::pair<Memory*, size_t> locate(Workload workload, plan::BufferId buffer) const;
  [[nodiscard]] float* on_host(Workload workload, plan::BufferId buffer) const;
  [[nodiscard]] uint64_t resolve(Workload workload, Operand operand) const;

  std::shared_ptr<Device> device_;
  Modules modules_;
  TuningResults results_;
  Options options_;
  ThreadPool& pool_;
  Plans plans_;
  std::map<std::string, CompiledKernel> kernels_;  // by name
  std::map<const Stage*, Bound> bound_;
  std::map<const Stage*, Chain> chains_;
  PerWorkload<SplitPolicies> split_policies_{};

  // Each holds the tables, then every plan's buffers; the device's, also the kept rows and the chains' counters.
  std::unique_ptr<Memory> scratch_;
  std::unique_ptr<Memory> host_;
  std::array<size_t, kTables> table_at_{};
  PerWorkload<std::array<size_t, 3>> buffers_at_{};  // [home]
  size_t counters_at_ = 0;
  std::optional<Weights> weights_;
  std::unique_ptr<ExpertCache> experts_;
  std::map<Value, cpu::HostNode> host_nodes_;
  StepInputs inputs_;
  Tables tables_;
};

}  // namespace hone::gpu
