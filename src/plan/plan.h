#pragma once

#include <algorithm>
#include <map>

#include "plan/group.h"
#include "plan/launches.h"

// The one planner: decompose, fuse, lower, schedule, allocate, verify. Only lowering is a back end's own.
namespace hone::plan {

// A graph as launches, in order. It points into the graph. `Own` is a back end's kind of Launch.
template <class Own>
struct Plan {
  std::vector<Own> launches;
  std::vector<Buffer> buffers;
  std::vector<size_t> memory_bytes;  // [Buffer::memory]
  StatePlan state;
};

// What the planner asks of a device.
template <class Own>
class Backend {
 public:
  virtual ~Backend() = default;

  [[nodiscard]] virtual bool supports(const Graph& graph, const Group& group) const = 0;
  // Of a node's state, in this back end's format.
  [[nodiscard]] virtual size_t state_bytes(Value value) const = 0;
  // Chooses kernels for the groups, and adds their buffers to the plan, whose state is laid out by then.
  virtual std::vector<Own> lower(std::span<const Group> groups) = 0;
  // Has one launch do the work of an independent other too, if it can.
  virtual bool join(Own& launch, Own& other) const = 0;
};

// Of a graph that has been decomposed.
template <class Own>
void build(Plan<Own>& plan, const Graph& graph, Backend<Own>& backend) {
  const auto bases = [](const std::vector<Own>& launches) {
    std::vector<const Launch*> all(launches.size());
    std::ranges::transform(launches, all.begin(), [](const Own& launch) { return &launch; });
    return all;
  };

  plan.state = StatePlan(graph, std::bind_front(&Backend<Own>::state_bytes, &backend));
  std::vector<Own> lowered = backend.lower(fuse(graph, std::bind_front(&Backend<Own>::supports, &backend)));

  std::map<int, std::vector<Own>> levels;
  for (size_t index = 0; const int level : schedule(bases(lowered), plan.buffers.size())) {
    Own& next = lowered[index++];
    std::vector<Own>& peers = levels[level];
    const auto host = std::ranges::find_if(peers, [&](Own& peer) { return !next.follows && backend.join(peer, next); });
    if (host == peers.end()) {
      peers.push_back(std::move(next));
    } else {
      host->reads.insert(host->reads.end(), next.reads.begin(), next.reads.end());
      host->writes.insert(host->writes.end(), next.writes.begin(), next.writes.end());
    }
  }
  for (auto& [level, launches] : levels) std::ranges::move(launches, std::back_inserter(plan.launches));

  plan.memory_bytes = allocate(bases(plan.launches), plan.buffers);
  verify(bases(plan.launches), plan.buffers);
}

}  // namespace hone::plan
