#include "backend/cpu/host_nodes.h"

#include <algorithm>
#include <utility>

#include "base/numbers.h"

namespace hone::cpu {

HostNode HostNodes::add(const Graph& graph, Value value) {
  Graph alone;  // a token's row holds its inputs end to end
  std::vector<Value> inputs;
  std::vector<int> widths;
  for (const Value input : graph[value].inputs)
    inputs.push_back(alone.add(op::Input{widths.emplace_back(graph[input].width), alone.input_width()}));
  alone.add(graph[value].op, std::move(inputs));
  const std::shared_ptr<Runner> runner = load_runner(alone, options, usable_tiers(), footprint);
  weight_bytes += runner->limits().weight_bytes;

  return [runner, widths, unread = std::vector<Token>(footprint.step_tokens)](
             int tokens, std::span<const float* const> rows, float* out) {
    thread_local std::vector<float> joined;
    joined.clear();
    for (ptrdiff_t token = 0; token < tokens; ++token) {
      for (size_t i = 0; i < widths.size(); ++i) {
        const float* row = rows[i] + token * round_up(widths[i], 4);
        joined.insert(joined.end(), row, row + widths[i]);
      }
    }
    const Chunk chunk{.tokens = std::span(unread).first(tokens), .outputs = tokens, .rows = joined.data()};
    for (const std::span<float> result : runner->run({&chunk, 1}))
      std::ranges::copy(result, std::exchange(out, out + round_up<size_t>(result.size(), 4)));
  };
}

size_t HostNodes::scratch_bytes() const {
  size_t bytes = 0;
  for (const auto& [key, memory] : *footprint.scratch) bytes += memory.size();
  return bytes;
}

}  // namespace hone::cpu
