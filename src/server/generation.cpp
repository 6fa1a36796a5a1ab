#include "server/attachments.h"
#include "server/protocols.h"
#include "server/relay.h"
#include "server/server.h"

namespace hone {
namespace {

using ExchangeReader = Exchange (*)(const RouteCall&);

template <Exchange (*read)(const Field&)>
Exchange from_body(const RouteCall& call) {
  return read(call.body);
}

HttpResponse answer(const RouteCall& call, ExchangeReader read) {
  const bool streamed = call.body["stream"].flag().value_or(false);
  Exchange exchange = read(call);
  return generate(call, lease_for(call), std::move(exchange), streamed);
}

HttpResponse count_tokens(const RouteCall& call, ExchangeReader read) {
  Exchange exchange = read(call);
  const Lease lease = lease_for(call);
  suit_to_model(exchange, lease);
  return json_response({{"input_tokens", lease.engine->count_tokens(exchange.request)}});
}

}  // namespace

Lease lease_for(const RouteCall& call, Abilities::Task task) {
  const auto asked = call.request.query.find("model");
  const std::string name =
      asked != call.request.query.end() && !call.body["model"] ? asked->second : call.body["model"].text_or_empty();
  const auto start = RequestRecord::Clock::now();
  Lease lease = call.host.acquire(name, call.request.abandoned, task);
  call.record->model = lease.name;
  call.record->loading += RequestRecord::Clock::now() - start;
  return lease;
}

void suit_to_model(Exchange& exchange, const Lease& lease) {
  lease.setup->defaults.apply(exchange.request);
  auto* conversation = std::get_if<Conversation>(&exchange.request.prompt);
  if (conversation == nullptr || lease.engine->info().abilities.vision) return;
  if (exchange.unless_vision) throw InvalidRequest(*exchange.unless_vision);
  replace_images_by_notes(*conversation);
}

HttpResponse generate(const RouteCall& call, Lease lease, Exchange exchange, bool streamed) {
  using enum RequestDefaults::ReasoningPlace;
  const auto place = exchange.reasoning_place.value_or(lease.setup->defaults.reasoning_place);
  exchange.writer->reasons_in_text = place == text || (place == text_if_streamed && streamed);
  exchange.writer->model = lease.name;
  suit_to_model(exchange, lease);
  const auto relay = std::make_shared<Relay>(call, std::move(lease), std::move(exchange));
  if (!streamed) {
    const std::optional<ApiError> error = relay->run([](std::string_view) { return true; });
    return error ? error->response(call.request) : json_response(relay->whole());
  }
  return {.content_type = relay->writer().stream_type(),
          .headers = {{"Cache-Control", "no-cache"}, {"X-Accel-Buffering", "no"}},
          .stream = [relay](const HttpResponse::Send& send) {
            if (const std::optional<ApiError> error = relay->run(send)) {
              relay->writer().fail(*error);
              send(relay->writer().take());
            }
          }};
}

void add_generation_routes(Server& server) {
  const auto add = [&](const std::string& path, auto respond, ExchangeReader read) {
    server.add({"POST", path, [=](const RouteCall& call) { return respond(call, read); }});
  };
  for (const std::string version : {"/v1", ""}) {
    add(version + "/chat/completions", answer, from_body<read_chat_completion>);
    add(version + "/chat/completions/input_tokens", count_tokens, from_body<read_chat_completion>);
    add(version + "/responses", answer, read_response);
    add(version + "/responses/input_tokens", count_tokens, read_response);
    add(version + "/messages", answer, from_body<read_message>);
    add(version + "/messages/count_tokens", count_tokens, from_body<read_message_to_count>);
  }
  add("/v1/completions", answer, read_completion);
  add("/completion", answer, read_llama_completion);
  add("/completions", answer, read_llama_completion);
  add("/infill", answer, from_body<read_infill>);
}

}  // namespace hone
