#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "hone/request.h"
#include "text/request_json.h"

namespace hone {

struct StoredResponse {
  std::string id;
  Json body;
  std::vector<Message> history;  // what it answered, without its instructions
};

// The latest of OpenAI's Responses, for `previous_response_id`. They stay in memory, and never reach the disk. Safe
// from several threads.
class ResponseStore {
 public:
  static constexpr size_t kMaxMiB = 64;

  void add(StoredResponse response);
  // Null if there is none. It counts as use.
  std::shared_ptr<const StoredResponse> find(std::string_view id);
  bool remove(std::string_view id);

 private:
  struct Entry {
    std::shared_ptr<const StoredResponse> response;
    size_t bytes = 0;
  };

  std::mutex mutex_;
  std::list<Entry> entries_;  // the one that was used last comes first
  std::unordered_map<std::string, std::list<Entry>::iterator> by_id_;
  size_t bytes_ = 0;
};

}  // namespace hone
