#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <string>

#include "hone/request.h"
#include "server/host.h"
#include "server/route.h"

namespace hone {

class ReplyWriter;

// What a body asks for, and the writer that answers in the same protocol.
// Initialise it with Request{...}, not bare braces: GCC 14 destroys those twice if a later member throws.
struct Exchange {
  Request request;
  std::unique_ptr<ReplyWriter> writer;
  std::map<std::string, std::string> field_names;       // the protocol's, where they are not the engine's
  std::optional<InvalidRequest> unless_vision;          // thrown if the model cannot see
  std::vector<decltype(Request::prompt)> more_prompts;  // each is answered as the first is
  int choices = 1;                                      // replies to each prompt
  std::optional<RequestDefaults::ReasoningPlace> reasoning_place;
};

constexpr int kMaxReplies = 128;  // to one request

// Each throws InvalidRequest, naming the field at fault.
Exchange read_completion(const RouteCall& call);
Exchange read_chat_completion(const Field& body);
Exchange read_response(const RouteCall& call);
Exchange read_message(const Field& body);
// Takes an image anywhere, since nothing will be said of it.
Exchange read_message_to_count(const Field& body);

// llama-server's /completion and /infill.
Exchange read_llama_completion(const RouteCall& call);
Exchange read_infill(const Field& body);
// Ollama's /api/chat and /api/generate.
Exchange read_ollama_chat(const Field& body);
Exchange read_ollama_generate(const Field& body);

// Its clients send `model`, or the older `name` and perhaps an empty `model`.
std::string model_name_in(const Field& body);

// Ollama's `keep_alive`, in seconds, and how a host obeys it.
std::optional<double> read_keep_alive(const Field& body);
void keep_for(ModelHost& host, std::string_view name, double seconds);

// RFC 3339, in UTC.
std::string timestamp(std::chrono::system_clock::time_point time = std::chrono::system_clock::now());

// The model that the body or the query names.
Lease lease_for(const RouteCall& call, Abilities::Task task = Abilities::Task::generation);

// Gives the exchange's request the model's defaults, and makes it one that the model can read, or throws.
void suit_to_model(Exchange& exchange, const Lease& lease);

// Answers streamed or whole. What the engine refuses is thrown before any header goes out.
HttpResponse generate(const RouteCall& call, Lease lease, Exchange exchange, bool streamed);

}  // namespace hone
