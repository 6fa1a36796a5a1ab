#include <fmt/core.h>

#include "engine/validate.h"
#include "library/facts.h"
#include "server/json.h"
#include "server/model_names.h"
#include "server/protocols.h"
#include "server/server.h"
#include "text/characters.h"

namespace hone {
namespace {

constexpr std::string_view kModelPrefix = "/models/";

// Clients look for the context length under several names. The last two members are llama-server's.
Json describe(const ModelInfo& model, const std::vector<HostedModel>& hosted) {
  const auto found = std::ranges::find(hosted, model.name, [](const HostedModel& one) { return one.info.name; });
  const char* state = found == hosted.end() ? "unloaded" : found->loading ? "loading" : "loaded";
  return {{"id", model.name},
          {"object", "model"},
          {"created", 0},
          {"owned_by", "hone"},
          {"context_length", model.context},
          {"max_model_len", model.context},
          {"capabilities", capabilities(model.abilities)},
          {"meta", {{"n_ctx", model.context}}},
          {"status", {{"value", state}}}};
}

HttpResponse list_models(const RouteCall& call) {
  const std::vector<HostedModel> hosted = call.host.loaded();
  Json data = to_array(call.host.available(), [&](const ModelInfo& model) { return describe(model, hosted); });
  return json_response({{"object", "list"},
                        {"owned_by", "hone"},
                        {"answers_any_name", call.host.is_fixed()},
                        {"data", std::move(data)}});
}

HttpResponse show_model(const RouteCall& call) {
  const std::string name = call.request.path.substr(call.request.path.find(kModelPrefix) + kModelPrefix.size());
  const OfferedModel model = call.host.offered(name);
  // OpenAI's clients ask this to learn whether a model exists.
  if (call.host.is_fixed() && name != model.name && !stands_for_default(name))
    throw UnknownModel(name, {&model.name, 1});
  return json_response(describe(model, call.host.loaded()));
}

// A string, or its bytes if it is not whole characters.
Json piece_of(const Engine& engine, Token token) {
  const std::string bytes = engine.detokenize({&token, 1});
  return is_utf8(bytes) ? Json(bytes) : Json(std::vector<uint8_t>(bytes.begin(), bytes.end()));
}

// This and the next are as in llama-server.
HttpResponse tokenize(const RouteCall& call) {
  const Request text{.prompt = call.body["content"].text_or_empty()};
  validate_prompt(text);
  const auto& content = std::get<std::string>(text.prompt);
  const Lease lease = lease_for(call);
  const Engine& engine = *lease.engine;

  const std::vector<Token> tokens =
      engine.tokenize(content, {.add_start = call.body["add_special"].flag() == true,
                                .parse_control = call.body["parse_special"].flag() != false});

  // Written token by token, since a Json of them all would take many times the text's size.
  const bool with_pieces = call.body["with_pieces"].flag() == true;
  std::string reply = R"({"tokens":[)";
  for (const Token& token : tokens) {
    if (&token != tokens.data()) reply += ',';
    reply += with_pieces ? to_text({{"id", token}, {"piece", piece_of(engine, token)}}) : std::to_string(token);
  }
  return {.body = std::move(reply) + "]}"};
}

HttpResponse detokenize(const RouteCall& call) {
  const Field list = call.body["tokens"];
  if (list && !list.is_list()) list.refuse("must be an array");
  const Lease lease = lease_for(call);
  const auto vocabulary = static_cast<uint64_t>(lease.engine->info().vocabulary);
  const Json none = Json::array();
  std::vector<Token> tokens;
  for (const Json& id : list ? list.json() : none) {
    if (!id.is_number_unsigned() || id.get<uint64_t>() >= vocabulary) {
      list.refuse(fmt::format("must hold token ids from 0 to {}", vocabulary - 1));
    }
    tokens.push_back(id.get<Token>());
  }
  return json_response({{"content", lease.engine->detokenize(tokens)}});
}

}  // namespace

void add_model_routes(Server& server) {
  for (const std::string version : {"/v1", ""}) {
    server.add({"GET", version + "/models", list_models});
    server.add({"GET", version + "/models/*", show_model});
  }
  server.add({"POST", "/tokenize", tokenize});
  server.add({"POST", "/detokenize", detokenize});
}

}  // namespace hone
