// The web interface at /, and what it calls under /app/.
#include <atomic>

#include "server/app/routes.h"
#include "server/app/web_files.h"
#include "server/server.h"
#include "text/characters.h"

namespace hone {
namespace {

// The page loads nothing from elsewhere, turns no text into markup or script, and cannot be framed. KaTeX sizes its
// glyphs with style attributes.
constexpr const char* kPolicy =
    "default-src 'self'; img-src 'self' data:; style-src-attr 'unsafe-inline'; object-src 'none'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors "
    "'none'; "
    "require-trusted-types-for 'script'; trusted-types worker";

HttpResponse respond(const app::WebFile& file, const RouteCall& call) {
  // Ollama's clients know their server by these words.
  if (call.server.options().ollama && file.path == "/" && !contains(call.request.header("accept"), "text/html"))
    return {.body = "Ollama is running", .content_type = "text/plain; charset=utf-8"};
  const bool named_by_content = file.path.starts_with("/assets/");
  return {.body = std::string(file.bytes),
          .content_type = std::string(file.type),
          .headers = {{"Content-Security-Policy", kPolicy},
                      {"X-Content-Type-Options", "nosniff"},
                      {"Referrer-Policy", "same-origin"},
                      {"Cache-Control", named_by_content ? "max-age=31536000, immutable" : "no-cache"}}};
}

std::map<std::string, std::string> data_headers() {
  return {{"X-Content-Type-Options", "nosniff"}, {"Cache-Control", "no-store"}};
}

Route data_route(const char* method, const std::string& name, app::Routes::Handler answer, bool while_draining) {
  const auto respond = [answer = std::move(answer)](const RouteCall& call) {
    return HttpResponse{.body = to_text(answer(call)), .headers = data_headers()};
  };
  return {method, "/app/" + name, respond, Route::Callers::own_pages, while_draining};
}

// A browser needs one stream, and each takes several threads.
Route events_route(const std::shared_ptr<app::Events>& events) {
  static constexpr int kMostStreams = 32;
  const auto respond = [events, open = std::make_shared<std::atomic<int>>()](const RouteCall& call) {
    const std::shared_ptr<void> counted(nullptr, [open](void*) { --*open; });
    if (++*open > kMostStreams) throw QueueFull(fmt::format("{} browsers are connected already", kMostStreams));
    HttpResponse response{.content_type = "application/x-ndjson", .headers = data_headers()};
    response.headers["X-Accel-Buffering"] = "no";
    response.stream = [events, counted, abandoned = call.request.abandoned](const HttpResponse::Send& send) {
      events->stream(send, abandoned);
    };
    return response;
  };
  return {"GET", "/app/events", respond, Route::Callers::own_pages};
}

}  // namespace

void app::Routes::topic(const std::string& name, std::chrono::milliseconds interval, const Events::Reader& read) const {
  events->add(name, interval, read);
  get(name, [read](const RouteCall&) { return Events::Reader(read)(); });
}

void app::Routes::get(const std::string& name, Handler answer) const {
  server.add(data_route("GET", name, std::move(answer), false));
}

void app::Routes::post(const std::string& name, Handler answer, bool while_draining) const {
  server.add(data_route("POST", name, std::move(answer), while_draining));
}

bool app::is_local(const HttpRequest& request) {
  return is_loopback(request.client) && request.header("forwarded").empty() &&
         request.header("x-forwarded-for").empty();
}

void add_interface_routes(Server& server) {
  for (const app::WebFile& file : app::web_files()) {
    server.add({"GET", std::string(file.path), [&file](const RouteCall& call) { return respond(file, call); },
                Route::Callers::anyone});
  }
  const app::Routes routes{server, std::make_shared<app::Events>()};
  for (const auto add : {app::add_library_routes, app::add_hub_routes, app::add_config_routes, app::add_place_routes,
                         app::add_agent_routes, app::add_store_routes, app::add_chat_routes}) {
    add(routes);
  }
  server.add(events_route(routes.events));
}

}  // namespace hone
