#pragma once

#include <functional>
#include <map>
#include <vector>

#include "backend/cpu/expert_stream.h"
#include "backend/cpu/kernels/attention_batch.h"
#include "backend/cpu/routing.h"
#include "backend/cpu/weights.h"
#include "graph/runner.h"

namespace hone::cpu {

// The step being run.
struct Step {
  struct Paging {
    std::vector<PagedSpan> spans;  // [chunk]
    AttentionBatch batch;
    AttentionBatch::Division division;  // what `batch` was planned for; empty if it is stale
  };

  ThreadTeam team;
  const Plan& plan;
  char* scratch = nullptr;
  char* attention_scratch = nullptr;
  char* logits = nullptr;
  char* draft_log = nullptr;
  ExpertStream* experts = nullptr;  // null if all are in memory

  StepInputs inputs;
  std::vector<abi::Span> spans;  // [chunk]
  int rows = 0;                  // all at first, and only the outputs once the others are dropped
  Routing routing;
  Routing next_routing;  // predicted, for the next layer
  Paging pages;
  Paging windows;
  std::vector<Work> works;  // of the current launch

  [[nodiscard]] abi::Rows buffer(BufferId id) const;
};

// A part with its kernel, weights and offset in the state. It either does its job at once or adds to Step::works.
using Call = std::function<void(Step&)>;

struct Calls {
  std::vector<std::vector<Call>> launches;
  // Advance the recurrent state over Step::spans of the draft log, in one launch. The log holds what the recurrent
  // parts read of a step's drafted rows.
  std::vector<Call> replays;
  size_t draft_log_bytes = 0;
};

Calls bind_calls(const Program& program, const Weights& weights);

// A graph that does not go on to logits hands its rows to another, which may need them all.
int step_outputs(const Graph& graph, int step_tokens);

size_t attention_scratch_bytes(const Plan& plan, int step_tokens);
// All the memory that steps take.
size_t scratch_bytes(const Plan& plan, int step_tokens);

}  // namespace hone::cpu
