#include "server/response_store.h"

#include "base/numbers.h"
#include "server/request_log.h"
#include "server/server.h"

namespace hone {
namespace {

// Roughly.
size_t bytes_of(const StoredResponse& response) {
  constexpr size_t kJsonOverhead = 4;
  size_t bytes = kJsonOverhead * to_text(response.body).size();
  for (const Message& message : response.history) {
    bytes += sizeof message + message.content.size() + message.reasoning.size();
    for (const ToolCall& call : message.tool_calls) bytes += sizeof call + call.arguments.size();
    for (const Image& image : message.images) bytes += image.file->size();
  }
  return bytes;
}

HttpResponse show_or_delete_response(const RouteCall& call) {
  const std::string id = call.request.path.substr(call.request.path.rfind('/') + 1);
  const std::shared_ptr<const StoredResponse> stored = call.server.responses().find(id);
  if (!stored) return call.record->failed({404, "no such response is stored"}).response(call.request);
  if (call.request.method != "DELETE") return json_response(stored->body);
  return json_response({{"id", id}, {"object", "response"}, {"deleted", call.server.responses().remove(id)}});
}

}  // namespace

void ResponseStore::add(StoredResponse response) {
  const size_t bytes = bytes_of(response);
  const std::scoped_lock lock(mutex_);
  entries_.push_front({std::make_shared<const StoredResponse>(std::move(response)), bytes});
  by_id_[entries_.front().response->id] = entries_.begin();
  for (bytes_ += bytes; bytes_ > kMaxMiB * kMiB && entries_.size() > 1; entries_.pop_back()) {
    bytes_ -= entries_.back().bytes;
    by_id_.erase(entries_.back().response->id);
  }
}

std::shared_ptr<const StoredResponse> ResponseStore::find(std::string_view id) {
  const std::scoped_lock lock(mutex_);
  const auto found = by_id_.find(std::string(id));
  if (found == by_id_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found->second);
  return entries_.front().response;
}

bool ResponseStore::remove(std::string_view id) {
  const std::scoped_lock lock(mutex_);
  const auto found = by_id_.extract(std::string(id));
  if (!found) return false;
  bytes_ -= found.mapped()->bytes;
  entries_.erase(found.mapped());
  return true;
}

void add_response_routes(Server& server) {
  for (const char* method : {"GET", "DELETE"}) {
    for (const char* path : {"/v1/responses/*", "/responses/*"}) server.add({method, path, show_or_delete_response});
  }
}

}  // namespace hone
