// What llama-server tells of itself, and how its router loads models.
#include "server/protocols.h"
#include "server/reply_writer.h"
#include "server/request_log.h"
#include "server/sampling_fields.h"
#include "server/server.h"
#include "text/sampling_options.h"

namespace hone {
namespace {

constexpr int kSlots = 64;  // requests that a model runs at once

bool names_a_model(const RouteCall& call) { return call.host.is_fixed() || call.request.query.contains("model"); }

// Whatever polls these routes must not load the default model by accident.
Lease named_lease(const RouteCall& call) {
  if (!names_a_model(call)) throw InvalidRequest("model", "this server has several models; add ?model=NAME");
  return lease_for(call);
}

HttpResponse show_properties(const RouteCall& call) {
  Json all{{"build_info", "hone-" HONE_VERSION},
           {"endpoint_slots", true},
           {"endpoint_props", false},
           {"endpoint_metrics", true},
           {"is_sleeping", false}};
  if (!names_a_model(call)) {
    all.update({{"role", "router"}, {"max_instances", call.host.options().max_models}, {"models_autoload", true}});
    return json_response(all);
  }
  const Lease lease = lease_for(call);
  const ModelInfo& model = lease.engine->info();
  const TextInfo text = lease.engine->text_info();
  const Request& defaults = lease.setup->defaults.request;
  Json settings = sampling_json(with_defaults(defaults.sampling, text.sampling));
  settings["n_predict"] = defaults.max_tokens == INT_MAX ? -1 : defaults.max_tokens.value_or(-1);
  all.update({{"default_generation_settings", {{"params", std::move(settings)}, {"n_ctx", model.context}}},
              {"total_slots", kSlots},
              {"model_alias", lease.name},
              {"model_path", lease.path.string()},
              {"modalities", {{"vision", model.abilities.vision}, {"video", false}, {"audio", false}}},
              {"chat_template", text.chat_template},
              {"chat_template_caps",
               {{"supports_tools", model.abilities.tools}, {"supports_tool_calls", model.abilities.tools}}},
              {"bos_token", text.bos_token},
              {"eos_token", text.eos_token}});
  return json_response(all);
}

// Hone has no slots. Each running request is shown as one, and so is the room for another.
HttpResponse list_slots(const RouteCall& call) {
  const Lease lease = named_lease(call);
  Json slots = Json::array();
  const auto add = [&](bool processing) -> Json& {
    return slots.emplace_back(Json{{"id", slots.size()},
                                   {"n_ctx", lease.engine->info().context},
                                   {"speculative", lease.setup->options.speculate},
                                   {"is_processing", processing}});
  };
  for (const Session& session : lease.engine->status().sessions) {
    add(true).update(
        {{"id_task", session.id},
         {"n_prompt_tokens", session.prompt_tokens},
         {"n_prompt_tokens_processed", session.read_tokens - session.cached_tokens},
         {"n_prompt_tokens_cache", session.cached_tokens},
         {"next_token", Json::array({Json{{"has_next_token", true}, {"n_decoded", session.completion_tokens}}})}});
  }
  if (slots.size() < kSlots) {
    add(false);
  } else if (call.request.query.contains("fail_on_no_slot")) {
    return call.record->failed({503, "no slot available"}).response(call.request);
  }
  return json_response(slots);
}

HttpResponse apply_template(const RouteCall& call) {
  Exchange exchange = read_chat_completion(call.body);
  const Lease lease = lease_for(call);
  suit_to_model(exchange, lease);
  return json_response({{"prompt", lease.engine->render(exchange.request)}});
}

HttpResponse list_adapters(const RouteCall& call) {
  const Lease lease = named_lease(call);
  const EngineOptions& options = lease.setup->options;
  Json adapters = Json::array();
  for (const std::filesystem::path& path : options.adapters) {
    const auto scaled = options.adapter_scales.find(path);
    adapters.push_back({{"id", adapters.size()},
                        {"path", path.string()},
                        {"scale", scaled == options.adapter_scales.end() ? 1 : scaled->second}});
  }
  return json_response(adapters);
}

HttpResponse load_model(const RouteCall& call) {
  lease_for(call);
  return json_response({{"success", true}});
}

HttpResponse unload_model(const RouteCall& call) {
  const std::string name = call.body["model"].text();
  if (call.host.is_fixed())
    throw InvalidRequest("model", "this server was started with one model, which stays until the server is stopped");
  call.host.unload(call.host.name_of(name));
  return json_response({{"success", true}});
}

}  // namespace

void add_llama_routes(Server& server) {
  server.add({"GET", "/props", show_properties});
  server.add({"GET", "/slots", list_slots});
  server.add({"GET", "/lora-adapters", list_adapters});
  server.add({"POST", "/apply-template", apply_template});
  server.add({"POST", "/models/load", load_model});
  server.add({"POST", "/models/unload", unload_model});

  constexpr std::pair<const char*, const char*> kRefused[] = {
      {"/slots/*", "slots need no saving, since the cache goes to the disk by itself; DELETE /cache erases it"},
      {"/props", "properties cannot be changed here; use 'hone config'"},
      {"/lora-adapters",
       "adapters cannot be changed while a model is loaded; start the server with --lora or --lora-scaled"}};
  for (const auto& [path, remedy] : kRefused)
    server.add({"POST", path,
                [remedy](const RouteCall& call) { return call.record->failed({501, remedy}).response(call.request); }});
}

}  // namespace hone
