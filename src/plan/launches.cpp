#include "plan/launches.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/fail.h"

namespace hone::plan {

std::vector<int> schedule(Launches launches, size_t buffers) {
  constexpr int kSectionLevels = 1 << 24;
  std::vector<int> levels;
  std::vector<int> ready(buffers);  // the first level that may read each
  for (const Launch* launch : launches) {
    int level = launch->section * kSectionLevels;
    for (const BufferId read : launch->reads) level = std::max(level, ready[read]);
    levels.push_back(launch->follows ? levels.back() : level);
    for (const BufferId write : launch->writes) ready[write] = levels.back() + 1;
  }
  return levels;
}

// First fit, so the same few addresses serve every layer and stay in the caches.
std::vector<size_t> allocate(Launches launches, std::span<Buffer> buffers) {
  struct Arena {
    std::map<size_t, BufferId> live;  // by offset
    size_t bytes = 0;
    size_t start = 0;
  };
  std::map<std::pair<int, int>, Arena> arenas;
  const auto arena_of = [&](const Buffer& buffer) -> Arena& { return arenas[{buffer.memory, buffer.kind}]; };

  std::vector<bool> placed(buffers.size());
  const auto place = [&](BufferId id) {
    if (placed[id]) return;
    placed[id] = true;
    Buffer& buffer = buffers[id];
    Arena& arena = arena_of(buffer);
    for (const auto& [start, other] : arena.live) {
      if (start >= buffer.offset + buffer.bytes) break;
      buffer.offset = start + buffers[other].bytes;
    }
    arena.live[buffer.offset] = id;
    arena.bytes = std::max(arena.bytes, buffer.offset + buffer.bytes);
  };

  std::vector<const Launch*> last_use(buffers.size());
  for (const Launch* launch : launches) {
    for (const BufferId id : launch->reads) last_use[id] = launch;
    for (const BufferId id : launch->writes) last_use[id] = launch;
  }
  for (BufferId id = 0; id < std::ssize(buffers); ++id) {
    if (buffers[id].use == Buffer::Use::input) place(id);
    if (buffers[id].use == Buffer::Use::output) last_use[id] = nullptr;
  }
  for (const Launch* launch : launches) {
    std::ranges::for_each(launch->writes, place);
    for (auto& [key, arena] : arenas)
      std::erase_if(arena.live, [&](const auto& entry) { return last_use[entry.second] == launch; });
  }

  std::vector<size_t> totals;
  for (auto& [key, arena] : arenas) {
    totals.resize(key.first + 1);
    arena.start = std::exchange(totals.back(), totals.back() + arena.bytes);
  }
  for (Buffer& buffer : buffers) buffer.offset += arena_of(buffer).start;
  return totals;
}

void verify(Launches launches, std::span<const Buffer> buffers) {
  std::vector<BufferId> intact;
  const auto write = [&](BufferId id) {
    const Buffer& own = buffers[id];
    std::erase_if(intact, [&](BufferId other_id) {
      const Buffer& other = buffers[other_id];
      return other.memory == own.memory && other.offset < own.offset + own.bytes &&
             own.offset < other.offset + other.bytes;
    });
    intact.push_back(id);
  };
  const auto read = [&](BufferId id) {
    if (std::ranges::count(intact, id) == 0)
      fail("the plan reads buffer {} when it is not there; please report this", id);
  };
  const auto for_each_with = [&](Buffer::Use use, const auto& action) {
    for (BufferId id = 0; id < std::ssize(buffers); ++id) {
      if (buffers[id].use == use) action(id);
    }
  };

  for_each_with(Buffer::Use::input, write);
  for (const Launch* launch : launches) {
    std::ranges::for_each(launch->reads, read);
    std::ranges::for_each(launch->writes, write);
    // Its parts run at once, so none may overwrite what another reads or writes.
    std::ranges::for_each(launch->reads, read);
    std::ranges::for_each(launch->writes, read);
  }
  for_each_with(Buffer::Use::output, read);
}

}  // namespace hone::plan
