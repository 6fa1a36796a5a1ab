// The web interface at /, and what it calls under /app/.
#include "server/app/routes.h"
#include "server/app/web_files.h"
#include "server/server.h"
#include "text/characters.h"

namespace hone {
namespace {

// The page loads nothing from elsewhere, turns no text into markup or script, and cannot be framed.
constexpr const char* kPolicy =
    "default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors "
    "'none'; "
    "require-trusted-types-for 'script'";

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

}  // namespace

void app::add_route(Server& server, const char* method, const std::string& path, Handler answer, bool while_draining) {
  const auto respond = [answer = std::move(answer)](const RouteCall& call) {
    return HttpResponse{.body = to_text(answer(call)),
                        .headers = {{"X-Content-Type-Options", "nosniff"}, {"Cache-Control", "no-store"}}};
  };
  server.add({method, path, respond, Route::Callers::own_pages, while_draining});
}

void add_interface_routes(Server& server) {
  for (const app::WebFile& file : app::web_files()) {
    server.add({"GET", std::string(file.path), [&file](const RouteCall& call) { return respond(file, call); },
                Route::Callers::anyone});
  }
  app::add_library_routes(server);
  app::add_agent_routes(server);
  app::add_store_routes(server);
  app::add_chat_routes(server);
  app::add_reply_route(server);
}

}  // namespace hone
