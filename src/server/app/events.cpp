#include "server/app/events.h"

#include <algorithm>
#include <atomic>
#include <thread>
#include <vector>

namespace hone::app {
namespace {

constexpr std::chrono::milliseconds kShortestGap{40};  // between two events of a topic: 25 frames a second
constexpr int kRestPerWork = 20;                       // so that asking takes little from the model

std::string event_line(const std::string& topic, const Events::Reader& read) {
  try {
    return to_text({{"topic", topic}, {"value", read()}}) + '\n';
  } catch (const std::exception& error) {
    return to_text({{"topic", topic}, {"error", error.what()}}) + '\n';
  }
}

}  // namespace

void Events::add(std::string name, std::chrono::milliseconds interval, Reader read) {
  topics_.emplace_back(std::move(name), interval, std::move(read));
}

void Events::changed(std::initializer_list<std::string_view> names) {
  const std::scoped_lock lock(mutex_);
  for (Topic& topic : topics_) {
    if (std::ranges::count(names, topic.name) == 0) continue;
    ++topic.changes;
    topic.changed.notify_all();
  }
}

void Events::follow(const std::stop_token& stop, Topic& topic, const HttpResponse::Send& send) {
  using Clock = std::chrono::steady_clock;
  const Reader read = topic.read;
  std::string sent;
  for (std::unique_lock lock(mutex_); !stop.stop_requested();) {
    const uint64_t seen = topic.changes;
    lock.unlock();
    const Clock::time_point start = Clock::now();
    std::string line = event_line(topic.name, read);
    const Clock::duration rest = std::max<Clock::duration>(topic.interval, kRestPerWork * (Clock::now() - start));
    if (line != sent && !send(sent = std::move(line))) return;
    std::this_thread::sleep_for(kShortestGap);
    lock.lock();
    topic.changed.wait_until(lock, stop, start + std::min<Clock::duration>(rest, 8 * topic.interval),
                             [&] { return topic.changes != seen; });
  }
}

// Each topic has a thread, since some wait: for the disk, or for a step of the model.
void Events::stream(const HttpResponse::Send& send, const std::function<bool()>& abandoned) {
  std::mutex sending;
  std::atomic<bool> left = false;
  const HttpResponse::Send send_whole = [&](std::string_view line) {
    const std::scoped_lock lock(sending);
    left = left || !send(line);
    return !left;
  };
  std::vector<std::jthread> followers;
  for (Topic& topic : topics_)
    followers.emplace_back([&](const std::stop_token& stop) { follow(stop, topic, send_whole); });
  while (!left && !abandoned()) std::this_thread::sleep_for(std::chrono::milliseconds(100));
  for (std::jthread& follower : followers) follower.request_stop();
}

}  // namespace hone::app
