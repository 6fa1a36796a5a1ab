#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <initializer_list>
#include <list>
#include <mutex>
#include <stop_token>
#include <string>
#include <string_view>

#include "server/http.h"
#include "server/json.h"

namespace hone::app {

// The server's state as one stream, from which every page of a browser draws. The state is divided into topics. An
// event is a line of JSON: a `topic`, and its `value` or else an `error`. A stream starts with every topic, and then
// has each again when it changes.
class Events {
 public:
  // Each stream calls a copy of its own, which may remember what it has given.
  using Reader = std::function<Json()>;

  // Call before any stream. What `read` refers to must outlive the streams. Other programs may change a topic, so it is
  // also read at intervals.
  void add(std::string name, std::chrono::milliseconds interval, Reader read);

  // Has these topics read again now.
  void changed(std::initializer_list<std::string_view> names);

  // Returns once the client has left.
  void stream(const HttpResponse::Send& send, const std::function<bool()>& abandoned);

 private:
  struct Topic {
    std::string name;
    std::chrono::milliseconds interval;
    Reader read;
    uint64_t changes = 0;
    std::condition_variable_any changed;
  };

  void follow(const std::stop_token& stop, Topic& topic, const HttpResponse::Send& send);

  std::mutex mutex_;
  std::list<Topic> topics_;
};

}  // namespace hone::app
