#include <algorithm>
#include <map>
#include <ranges>
#include <tuple>

#include "backend/gpu/plan.h"

namespace hone::gpu {
namespace {

template <class T>
void append(std::vector<T>& to, const std::vector<T>& more) {
  to.insert(to.end(), more.begin(), more.end());
}

// Kernels read the step's tables before they wait for the launch before theirs, so the `fixed` launch that brings
// those is followed by another that reads nothing of them: the one that brings the host's rows.
void gather_launches(std::vector<Stage>& stages, size_t fixed, size_t buffers) {
  std::vector<std::vector<Stage>> levels;
  std::vector<size_t> ready(buffers);  // the first level that may read each
  for (size_t index = 0, level = 0; index < stages.size(); ++index) {
    Stage& stage = stages[index];
    if (!stage.merges) {
      level = std::min(index, fixed);
      for (const Operand read : stage.reads) level = std::max(level, ready[read.index]);
    }
    for (const Operand write : stage.writes) ready[write.index] = level + 1;
    levels.resize(std::max(levels.size(), level + 1));
    const auto host = std::ranges::find_if(levels[level], [&](Stage& other) {
      return stage.kernel && other.kernel && other.kernel->absorb(*stage.kernel);
    });
    if (host == levels[level].end()) {
      levels[level].push_back(std::move(stage));
    } else {
      append(host->reads, stage.reads);
      append(host->writes, stage.writes);
      append(host->results, stage.results);
    }
  }
  stages.clear();
  for (auto& level : levels) std::ranges::move(level, std::back_inserter(stages));
}

void find_checked_values(std::vector<Stage>& stages) {
  std::map<size_t, std::vector<Value>> of_buffer;
  for (Stage& stage : std::views::reverse(stages)) {
    for (const Operand write : stage.writes) {
      const auto held = std::ranges::find(stage.results, write, &Held::buffer);
      append(stage.checked_values, held != stage.results.end() ? std::vector{held->value} : of_buffer[write.index]);
    }
    for (const Operand read : stage.reads) append(of_buffer[read.index], stage.checked_values);
  }
}

void place_buffers(Plan& plan) {
  std::vector<const Stage*> stages;
  for (const auto* section : {&plan.body, &plan.head, &plan.replay}) {
    for (const Stage& stage : *section) stages.push_back(&stage);
  }
  std::vector<const Stage*> last_reader(plan.buffers.size());
  for (const Stage* stage : stages) {
    for (const Operand read : stage->reads) last_reader[read.index] = stage;
  }

  std::multimap<std::tuple<Buffer::Home, int, size_t>, size_t> free;  // offsets
  const auto place = [&](Buffer& buffer) {
    if (buffer.home == Buffer::Home::kept) return;
    size_t& end = buffer.home == Buffer::Home::host ? plan.host_bytes : plan.device_bytes;
    const auto found = free.extract({buffer.home, buffer.kind, buffer.bytes});
    buffer.offset = found ? found.mapped() : std::exchange(end, end + buffer.bytes);
  };
  const auto release = [&](const Buffer& buffer) {
    free.emplace(std::tuple(buffer.home, buffer.kind, buffer.bytes), buffer.offset);
  };
  for (const Held& held : plan.host_rows) place(plan.buffers[held.buffer.index]);
  for (const Stage* stage : stages) {
    for (const Operand write : stage->writes) place(plan.buffers[write.index]);
    for (const Operand read : stage->reads) {
      if (last_reader[read.index] != stage) continue;
      last_reader[read.index] = nullptr;
      release(plan.buffers[read.index]);
    }
    for (const Operand write : stage->writes) {
      if (last_reader[write.index] == nullptr && write != plan.logits) release(plan.buffers[write.index]);
    }
  }
}

}  // namespace

void arrange(Plan& plan) {
  gather_launches(plan.body, 1, plan.buffers.size());
  gather_launches(plan.head, 0, plan.buffers.size());
  find_checked_values(plan.body);
  find_checked_values(plan.head);
  place_buffers(plan);
}

}  // namespace hone::gpu
