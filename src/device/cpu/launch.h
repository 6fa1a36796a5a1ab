#pragma once

#include <algorithm>
#include <span>

#include "base/numbers.h"
#include "base/thread_pool.h"

namespace hone {

// One call of a kernel, whose pieces are divided between threads.
struct Work {
  void (*entry)(const void* arguments, int first, int last) = nullptr;
  const void* arguments = nullptr;
  int pieces = 0;
  int grain = 1;  // pieces in a task

  [[nodiscard]] int tasks() const { return ceil_div(pieces, grain); }
};

// Runs independent calls together, with one wait at the end.
inline void launch(const ThreadTeam& team, std::span<const Work> works) {
  int tasks = 0;
  for (const Work& work : works) tasks += work.tasks();
  if (tasks == 0) return;
  team.run(tasks, [works](int task) {
    const Work* work = works.data();
    for (; task >= work->tasks(); ++work) task -= work->tasks();
    work->entry(work->arguments, task * work->grain, std::min(work->pieces, (task + 1) * work->grain));
  });
}

inline void launch(const ThreadTeam& team, const Work& work) { launch(team, {&work, 1}); }

}  // namespace hone
