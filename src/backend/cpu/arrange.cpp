#include <algorithm>
#include <map>

#include "backend/cpu/plan.h"

namespace hone::cpu {
namespace {

void gather_launches(Plan& plan) {
  std::vector<std::vector<Part>> launches;
  std::vector<size_t> ready(plan.buffers.size());  // the first launch that may read each
  for (auto& alone : plan.launches) {
    for (Part& part : alone) {
      size_t index = 0;
      for (const BufferId read : part.reads) index = read == kNoBuffer ? index : std::max(index, ready[read]);
      for (const BufferId write : part.writes) ready[write] = index + 1;
      launches.resize(std::max(launches.size(), index + 1));
      launches[index].push_back(std::move(part));
    }
  }
  plan.launches = std::move(launches);
}

std::vector<size_t> last_uses(const Plan& plan) {
  std::vector<size_t> last(plan.buffers.size());
  for (size_t index = 0; index < plan.launches.size(); ++index) {
    for (const Part& part : plan.launches[index]) {
      for (const BufferId write : part.writes) last[write] = index;
      for (const BufferId read : part.reads) {
        if (read != kNoBuffer) last[read] = index;
      }
    }
  }
  return last;
}

// First fit, so the same few addresses serve every layer and stay in the caches.
void place_buffers(Plan& plan) {
  const std::vector<size_t> last = last_uses(plan);
  const auto size = [&](BufferId id) { return plan.buffers[id].row_bytes * plan.buffers[id].rows_per_token; };
  std::map<size_t, BufferId> live;  // by offset
  for (size_t index = 0; index < plan.launches.size(); ++index) {
    for (const Part& part : plan.launches[index]) {
      for (const BufferId id : part.writes) {
        if (id == plan.logits || std::ranges::count(part.reads, id) > 0) continue;
        size_t offset = 0;
        for (const auto& [start, other] : live) {
          if (start >= offset + size(id)) break;
          offset = start + size(other);
        }
        live[offset] = id;
        plan.buffers[id].offset = offset;
        plan.token_bytes = std::max(plan.token_bytes, offset + size(id));
      }
    }
    std::erase_if(live, [&](const auto& entry) { return last[entry.second] == index; });
  }
}

}  // namespace

void arrange(Plan& plan) {
  gather_launches(plan);
  place_buffers(plan);
}

Plan make_plan(const Graph& graph) {
  Plan plan = fuse(graph);
  arrange(plan);
  return plan;
}

}  // namespace hone::cpu
