#pragma once

#include <functional>
#include <string>

#include "server/http.h"
#include "server/json.h"

namespace hone {

class ModelHost;
class RequestRecord;
class Server;

// What a route answers.
struct RouteCall {
  Server& server;
  ModelHost& host;
  const HttpRequest& request;
  Field body;  // a JSON object, if there is a body
  std::shared_ptr<RequestRecord> record;
};

inline HttpResponse json_response(const Json& value) { return {.body = to_text(value)}; }

// What Server::add takes. Several may share a path; the longest path that matches wins.
struct Route {
  enum class Callers {
    clients,    // whoever has the key, from the server's own pages, an --allow-origin one, or no page
    own_pages,  // the same, but never another origin, even an allowed one: for what changes this machine
    anyone,     // needs no key: for /health and for pages that hold no data
  };

  std::string method;                                    // GET, POST or DELETE. A GET has no body
  std::string path;                                      // one that ends in '*' is a prefix
  std::function<HttpResponse(const RouteCall&)> answer;  // what it throws becomes an error: 400 for InvalidRequest
  Callers callers = Callers::clients;
  bool while_draining = false;  // taken even then, as a GET is
  bool upload = false;          // its body is left to HttpRequest::read_upload
};

void add_generation_routes(Server& server);  // the protocols of OpenAI and Anthropic
void add_embedding_routes(Server& server);   // and reranking
void add_model_routes(Server& server);       // the list of models, and their tokenizers
void add_status_routes(Server& server);      // health, load, metrics and the cache
void add_interface_routes(Server& server);   // the web interface, and what it calls
void add_response_routes(Server& server);    // the stored responses
void add_llama_routes(Server& server);       // those of llama-server alone
void add_ollama_routes(Server& server);
void add_ollama_library_routes(Server& server);  // to pull, create, copy and delete

}  // namespace hone
