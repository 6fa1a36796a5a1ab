#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "engine/job.h"

namespace hone {

// Carries one job's updates from the step loop to its reader, and a cancellation the other way.
class Channel {
 public:
  // `wake` tells the loop of a cancellation, or that an image is encoded. It is never called once the job has ended.
  explicit Channel(std::function<void()> wake) : wake_(std::move(wake)) {}

  void send(Update update);
  // Ends the job: `receive` throws this after the updates already sent.
  void fail(std::exception_ptr error);
  [[nodiscard]] bool cancelled() const { return cancelled_; }

  std::optional<Update> receive(std::optional<std::chrono::milliseconds> timeout);
  void cancel();
  void wake();

 private:
  std::function<void()> wake_;
  std::atomic<bool> cancelled_ = false;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Update> updates_;
  std::exception_ptr error_;
  bool ended_ = false;
};

// The reader's end of a channel. Updates wait there until read, so a slow reader holds up no one. Destroying the last
// copy cancels the job.
class Updates {
 public:
  explicit Updates(const std::shared_ptr<Channel>& channel)
      : channel_(channel.get(), [channel](Channel*) { channel->cancel(); }) {}

  // Waits for the next update. Gives nothing after update::Ended, or when the time runs out. Throws if the job failed.
  std::optional<Update> next(std::optional<std::chrono::milliseconds> timeout = {}) {
    return channel_->receive(timeout);
  }
  // Stops the work within a step; update::Ended follows. Safe from any thread.
  void cancel() { channel_->cancel(); }

 private:
  std::shared_ptr<Channel> channel_;
};

}  // namespace hone
