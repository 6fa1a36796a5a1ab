#include <algorithm>

#include "library/facts.h"
#include "server/api_error.h"
#include "server/json.h"
#include "server/metrics.h"
#include "server/server.h"

namespace hone {
namespace {

// The tokens that a model's KV cache has room for.
double capacity_of(const HostedModel& model, CacheType cache) {
  const MemoryUse& memory = model.status.memory;
  const size_t position_bytes = std::max<size_t>(facts_if_any(model.path).bytes_of_positions(1, cache), 1);
  return static_cast<double>(memory.budget - memory.weights - memory.scratch) / static_cast<double>(position_bytes);
}

// What routers made for SGLang poll. Only running requests count as use: the rest of the cache gives way.
HttpResponse show_load(const RouteCall& call) {
  double capacity = 0;
  for (const HostedModel& model : call.host.loaded()) {
    if (!model.loading) capacity += capacity_of(model, call.host.options().engine.cache);
  }
  const Status status = call.host.status();
  int used = 0;
  int unread = 0;
  for (const Session& session : status.sessions) {
    used += session.prompt_tokens + session.completion_tokens;
    unread += session.prompt_tokens - session.read_tokens;
  }
  const Totals& totals = status.totals;
  const Json load{{"dp_rank", 0},
                  {"num_running_reqs", status.sessions.size()},
                  {"num_waiting_reqs", status.queued},
                  {"num_total_reqs", status.sessions.size() + status.queued},
                  {"num_waiting_uncached_tokens", unread},
                  {"num_used_tokens", used},
                  {"max_total_num_tokens", static_cast<int>(std::min<double>(capacity, INT_MAX))},
                  {"token_usage", std::min(1.0, used / std::max(capacity, 1.0))},
                  {"cache_hit_rate", double(totals.cached_tokens) / std::max(double(totals.prompt_tokens), 1.0)}};
  return json_response({{"dp_rank_count", 1}, {"loads", Json::array({load})}});
}

HttpResponse show_health(const RouteCall& call) {
  const std::optional<std::string> fault = call.host.fault();
  if (fault) return ApiError{503, *fault, "", std::string(kModelFailed)}.response(call.request);
  return {.body = R"({"status":"ok"})"};
}

HttpResponse show_status(const RouteCall& call) {
  return {.body = status_json(call.host.status(), call.host.loaded())};
}

HttpResponse show_metrics(const RouteCall& call) {
  return {.body = prometheus_text(call.host.status()), .content_type = "text/plain; version=0.0.4; charset=utf-8"};
}

HttpResponse clear_cache(const RouteCall& call) {
  call.host.visit([](const std::string& /*name*/, Engine& engine) { engine.clear_cache(); });
  return {.body = "{}"};
}

}  // namespace

void add_status_routes(Server& server) {
  for (const char* path : {"/health", "/v1/health"}) server.add({"GET", path, show_health, Route::Callers::anyone});
  server.add({"GET", "/status", show_status});
  server.add({"GET", "/metrics", show_metrics});
  server.add({"GET", "/v1/loads", show_load});
  server.add({"DELETE", "/cache", clear_cache});
}

}  // namespace hone
