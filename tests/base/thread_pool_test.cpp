#include "base/thread_pool.h"

#include <gmock/gmock.h>

#include <ctime>
#include <set>

#include "hone/error.h"

namespace hone {
namespace {

TEST(ThreadPool, RunsEachTaskOnceWhateverTheCount) {
  for (const int threads : {1, 2, 5, 70}) {
    ThreadPool pool(threads, /*mixed_cores=*/threads == 5);
    for (int job = 0; job < 300; ++job) {
      std::vector<int> runs(job % 40);
      pool.run(job % 40, [&](int task) { ++runs[task]; });
      ASSERT_THAT(runs, testing::Each(1));
    }
  }
}

TEST(ThreadPool, ATeamLeavesTheOtherThreadsOut) {
  ThreadPool pool(4);
  const auto threads_seen = [&](const ThreadTeam& team) {
    std::vector<std::thread::id> ids(64);
    team.run(64, [&](int task) {
      ids[task] = std::this_thread::get_id();
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    });
    return std::set(ids.begin(), ids.end()).size();
  };
  EXPECT_LE(threads_seen({pool, 2}), 2);
  std::atomic<int> arrived = 0;
  pool.run(4, [&](int) {  // it ends only if the others come back
    for (++arrived; arrived < 4;) std::this_thread::yield();
  });
}

TEST(TaskSplit, FollowsTheThreadsSpeeds) {
  TaskSplit split(3);
  EXPECT_EQ(split.first(1, 3, 99), 33);
  for (int job = 0; job < 100; ++job) split.learn(3, [](int thread) { return thread == 0 ? 3 : 0; });
  EXPECT_EQ(split.first(1, 3, 99), 33) << "so few tasks tell nothing";
  for (int job = 0; job < 100; ++job) split.learn(70, [](int thread) { return thread == 1 ? 10 : 30; });
  EXPECT_NEAR(split.first(1, 3, 700), 300, 1);
  EXPECT_NEAR(split.first(2, 3, 700), 400, 1);
  EXPECT_EQ(split.first(3, 3, 700), 700);
}

TEST(ThreadPool, AStuckThreadsTasksGoToTheOthers) {
  ThreadPool pool(2);
  std::atomic<int> done = 0;
  std::vector<int> runs(10);
  pool.run(10, [&](int task) {
    while (task == 0 && done < 9) std::this_thread::yield();
    ++done;
    ++runs[task];  // only the pool orders this before the read below, which ThreadSanitizer checks
  });
  EXPECT_THAT(runs, testing::Each(1));
}

TEST(ThreadPool, ManyCallersEachGetTheirOwnTasksAndErrors) {
  std::vector<std::thread> callers;
  for (int caller = 0; caller < 12; ++caller) {  // more than get help at once
    callers.emplace_back([caller] {
      for (int job = 0; job < 200; ++job) {
        std::vector<int> runs(2 + (job + caller) % 20);
        shared_pool(3).run(static_cast<int>(runs.size()), [&](int task) {
          ++runs[task];
          if (job % 16 == 0) std::this_thread::yield();
        });
        ASSERT_THAT(runs, testing::Each(1));
        if (caller > 0) continue;
        EXPECT_THROW(shared_pool(3).run(2, [](int) { throw Error("its own"); }), Error);
      }
    });
  }
  for (std::thread& caller : callers) caller.join();
}

TEST(ThreadPool, ALongJobLendsWorkersToAShortOne) {
  ThreadPool pool(3);
  std::atomic<bool> begun = false;
  std::atomic<bool> over = false;
  std::thread loader([&] {
    pool.run(1 << 20, [&](int) {
      begun = true;
      if (!over) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    });
  });
  while (!begun) std::this_thread::yield();
  std::atomic<int> arrived = 0;
  pool.run(2, [&](int) {  // it ends only if a worker comes
    for (++arrived; arrived < 2;) std::this_thread::yield();
  });
  over = true;
  loader.join();
  EXPECT_EQ(arrived, 2);
}

TEST(ThreadPool, RethrowsAndCarriesOn) {
  ThreadPool pool(3);
  const auto failing = [](int task) {
    if (task == 7) throw Error("seven");
  };
  EXPECT_THROW(pool.run(8, failing), Error);
  EXPECT_NO_THROW(pool.run(7, failing));
}

#ifndef _WIN32  // where clock() is the wall's
TEST(ThreadPool, SleepsWhenIdle) {
  ThreadPool pool(4);
  pool.run(8, [](int) {});
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(std::chrono::milliseconds(300));
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 10);
}
#endif

}  // namespace
}  // namespace hone
