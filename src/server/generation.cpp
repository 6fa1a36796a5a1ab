
#include "base/log.h"
#include "server/attachments.h"
#include "server/protocols.h"
#include "server/reply_writer.h"
#include "server/server.h"
#include "text/text_settings.h"

namespace hone {
namespace {

using Clock = std::chrono::steady_clock;

// How often a request asks whether its client is still there.
constexpr std::chrono::milliseconds kClientCheckInterval{50};

Reply submit(Engine& engine, const Exchange& exchange) {
  try {
    return engine.generate(exchange.request);
  } catch (InvalidRequest& error) {
    const auto renamed = exchange.field_names.find(error.field);
    if (renamed != exchange.field_names.end()) error.field = renamed->second;
    throw;
  }
}

// One reply on its way from the engine to a client. Destroying it cancels the work.
struct Relay {
  std::string path;
  std::function<bool()> abandoned;
  std::chrono::milliseconds keep_alive;
  std::unique_ptr<ReplyWriter> writer;
  Lease lease;
  Reply reply;
  Clock::time_point submitted = Clock::now();

  // Gives the writer every event and `send` all that it writes. Nothing if the reply is complete.
  std::optional<ApiError> run(const HttpResponse::Send& send) {
    try {
      if (pump(send)) return std::nullopt;
      reply.cancel();
      logger().info("{}: cancelled", path);
      return ApiError{503, "the server is stopping"};
    } catch (const std::exception& error) {
      logger().error("{}: {}", path, error.what());
      return ApiError::current();
    }
  }

 private:
  bool pump(const HttpResponse::Send& send) {
    writer->begin();
    if (!send(writer->take())) return false;
    Clock::time_point watched = submitted;
    Clock::time_point sent = submitted;
    while (true) {
      const std::optional<Event> event = reply.next(kClientCheckInterval);
      const Clock::time_point now = Clock::now();
      if (now - watched >= kClientCheckInterval) {
        if (abandoned()) return false;
        watched = now;
      }
      const auto* end = event ? std::get_if<event::Finished>(&*event) : nullptr;
      if (end != nullptr && end->reason == FinishReason::cancelled && !writer->satisfied()) return false;
      if (event) writer->add(*event);
      if (writer->satisfied()) reply.cancel();
      if (end == nullptr && now - sent >= keep_alive) writer->keep_alive();
      if (const std::string bytes = writer->take(); !bytes.empty()) {
        if (!send(bytes)) return false;
        sent = now;
      }
      if (end != nullptr) {
        log(end->usage);
        return true;
      }
    }
  }

  void log(const Usage& usage) const {
    logger().info("{}: {} prompt tokens ({} cached), {} generated, {:.2f} s", path, usage.prompt_tokens,
                  usage.cached_tokens, usage.completion_tokens,
                  std::chrono::duration<double>(Clock::now() - submitted).count());
  }
};

HttpResponse answer(const RouteCall& call, Exchange (*read)(const Field&)) {
  const bool streamed = call.body["stream"].flag().value_or(false);
  Exchange exchange = read(call.body);
  return generate(call, lease_for(call), std::move(exchange), streamed);
}

HttpResponse count_tokens(const RouteCall& call) {
  Exchange exchange = read_message_to_count(call.body);
  const Lease lease = lease_for(call);
  suit_to_model(exchange, *lease.engine);
  return json_response({{"input_tokens", lease.engine->count_tokens(exchange.request)}});
}

}  // namespace

Lease lease_for(const RouteCall& call, Abilities::Task task) {
  return call.host.acquire(call.body["model"].text_or_empty(), call.request.abandoned, task);
}

void suit_to_model(Exchange& exchange, const Engine& engine) {
  auto* conversation = std::get_if<Conversation>(&exchange.request.prompt);
  if (conversation == nullptr || engine.info().abilities.vision) return;
  if (exchange.unless_vision) throw InvalidRequest(*exchange.unless_vision);
  replace_images_by_notes(*conversation);
}

HttpResponse generate(const RouteCall& call, Lease lease, Exchange exchange, bool streamed) {
  const ServerOptions& options = call.server.options();
  const HttpRequest& request = call.request;
  exchange.writer->model = lease.name;
  exchange.request.sampling = with_defaults(std::move(exchange.request.sampling), options.sampling);
  suit_to_model(exchange, *lease.engine);
  Reply reply = submit(*lease.engine, exchange);
  const auto relay = std::make_shared<Relay>(request.path, request.abandoned, options.keep_alive,
                                             std::move(exchange.writer), std::move(lease), std::move(reply));
  if (!streamed) {
    const std::optional<ApiError> error = relay->run([](std::string_view) { return true; });
    return error ? error->response(request) : json_response(relay->writer->whole());
  }
  return {.content_type = relay->writer->stream_type(),
          .headers = {{"Cache-Control", "no-cache"}, {"X-Accel-Buffering", "no"}},
          .stream = [relay](const HttpResponse::Send& send) {
            if (const std::optional<ApiError> error = relay->run(send)) {
              relay->writer->fail(*error);
              send(relay->writer->take());
            }
          }};
}

void add_generation_routes(Server& server) {
  for (const auto& [path, read] : {std::pair{"/v1/completions", &read_completion},
                                   {"/v1/chat/completions", &read_chat_completion},
                                   {"/v1/responses", &read_response},
                                   {"/v1/messages", &read_message},
                                   {"/infill", &read_infill}}) {
    server.add({"POST", path, [read](const RouteCall& call) { return answer(call, read); }});
  }
  server.add({"POST", "/v1/messages/count_tokens", count_tokens});
}

}  // namespace hone
