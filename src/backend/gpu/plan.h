#pragma once

#include <map>
#include <memory>
#include <variant>
#include <vector>

#include "backend/gpu/kernels/rows.h"
#include "backend/gpu/load.h"
#include "plan/plan.h"

namespace hone::gpu {

// What lies on the device for as long as the model does: a matrix, a list of floats, or some bytes for drafted rows.
struct Constant {
  std::variant<const Matrix*, std::vector<float>, size_t> what;
  Value node = 0;

  [[nodiscard]] size_t bytes() const;
};

// Shared by a graph's plans.
class Constants {
 public:
  // The address and the number tell it from all others.
  Operand add(const void* address, size_t number, Constant constant);
  [[nodiscard]] const std::vector<Constant>& all() const { return all_; }

 private:
  std::vector<Constant> all_;
  std::map<std::pair<const void*, size_t>, size_t> index_;
};

// For plan::Buffer::memory. The body's result is kept in the same place by every plan.
enum Home : uint8_t { kDevice, kKept, kHost };

// A step runs the tables and the body of one plan, for its tokens, and then the head of any, for its outputs. The
// replay, in the plan for a few, takes recurrent state over accepted drafts, from their saved rows.
enum Section : uint8_t { kUpload, kBody, kHead, kReplay };

// A node's result, as rows in a buffer.
struct Held {
  Value value = 0;
  plan::BufferId buffer = plan::kNoBuffer;
  Form form{};  // any but bytes
};

// What the host does within a step.
struct HostWork {
  enum class Kind : uint8_t {
    node,     // computes node `index`
    misses,   // computes the experts of cached layer `index` that are not on the device
    uploads,  // waits for a prompt's experts of the cached layer before `index`, and starts to upload this one's
  };
  Kind kind{};
  int index = 0;
};

// A launch or, without a kernel, the host's work. One that `follows` merges the splits of the attention before it, and
// takes turns with that in passes.
struct Stage : plan::Launch {
  std::unique_ptr<Kernel> kernel;
  HostWork host;
  bool awaits_host = false;  // it reads what the host has computed
  std::vector<Held> results;
  std::vector<Value> checked_values;  // the first results that depend on it
};

// For one workload.
struct Plan : plan::Plan<Stage> {
  [[nodiscard]] std::span<const Stage> sections(Section first, Section last) const;

  std::vector<Held> host_rows;              // that the host fills before a step
  plan::BufferId logits = plan::kNoBuffer;  // on the host
  plan::BufferId maxima = plan::kNoBuffer;  // likewise; none unless the graph ends in a matmul
  plan::BufferId hidden = plan::kNoBuffer;  // likewise; none unless the graph keeps it
};

constexpr int kStepDrafts = kFewTokens;
constexpr std::array kPlanned{Workload::one, Workload::few, Workload::batch, Workload::chunk};

// A graph's four plans, since what is worth a launch depends on the size of the step.
struct Plans {
  Plans(const Graph& whole, const Properties& device, const Options& options);
  Plans(const Plans&) = delete;
  Plans& operator=(const Plans&) = delete;

  const Plan& operator[](Workload workload) const { return all[static_cast<int>(workload)]; }
  [[nodiscard]] size_t device_bytes(const Options& options) const;

  plan::Decomposed decomposed;  // values are of its graph
  Constants constants;
  std::vector<Value> cached;  // the layers of Options::cached
  std::array<Plan, kPlanned.size()> all;
};

// The form to which a matmul rounds its input.
Form input_form(const Target& target, const Options& options, const Matrix& weight);

// For each node, the form in which a step of many tokens keeps its result: 16 bits where that cannot overflow.
std::vector<Form> narrow_forms(const Graph& graph);

// The most records of a table that a step may have, and the room for them.
int table_capacity(Count table, const Options& options);
size_t table_bytes(int table, const Options& options);

}  // namespace hone::gpu
