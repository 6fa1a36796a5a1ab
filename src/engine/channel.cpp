#include "engine/channel.h"

#include <utility>

namespace hone {

void Channel::send(Update update) {
  {
    const std::lock_guard lock(mutex_);
    ended_ = std::holds_alternative<update::Ended>(update);
    updates_.push_back(std::move(update));
  }
  changed_.notify_all();
}

void Channel::fail(std::exception_ptr error) {
  {
    const std::lock_guard lock(mutex_);
    ended_ = true;
    error_ = std::move(error);
  }
  changed_.notify_all();
}

std::optional<Update> Channel::receive(std::optional<std::chrono::milliseconds> timeout) {
  std::unique_lock lock(mutex_);
  const auto ready = [this] { return ended_ || !updates_.empty(); };
  if (timeout) {
    changed_.wait_for(lock, *timeout, ready);
  } else {
    changed_.wait(lock, ready);
  }
  std::optional<Update> update;
  if (!updates_.empty()) {
    update = std::move(updates_.front());
    updates_.pop_front();
  } else if (error_) {
    std::rethrow_exception(error_);
  }
  return update;
}

void Channel::cancel() {
  const std::lock_guard lock(mutex_);
  if (!ended_ && !cancelled_.exchange(true)) wake_();
}

void Channel::wake() {
  const std::lock_guard lock(mutex_);
  if (!ended_) wake_();
}

}  // namespace hone
