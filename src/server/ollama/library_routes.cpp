// Ollama's routes that change the models on this machine.
#include <chrono>

#include "base/hash.h"
#include "library/created_models.h"
#include "library/local_models.h"
#include "library/resolve.h"
#include "server/common_fields.h"
#include "server/model_names.h"
#include "server/protocols.h"
#include "server/request_log.h"
#include "server/server.h"
#include "text/characters.h"

namespace hone {
namespace {

using Report = std::function<void(const Json& status)>;

// Does long work, and streams its statuses unless the request says otherwise. The work ends if the client leaves.
HttpResponse with_statuses(const RouteCall& call, std::function<void(const Report&)> work) {
  const auto run = [work = std::move(work), abandoned = call.request.abandoned](const HttpResponse::Send& send) {
    const Report report = [&](const Json& status) {
      if (abandoned() || !send(to_text(status) + '\n'))
        throw QueueFull("the client has left, or the server is stopping");
    };
    work(report);
    report({{"status", "success"}});
  };
  if (call.body["stream"].flag() == false) {
    run([](std::string_view) { return true; });
    return json_response({{"status", "success"}});
  }
  return {.content_type = "application/x-ndjson",
          .stream = [run, record = call.record](const HttpResponse::Send& send) {
            try {
              run(send);
            } catch (const std::exception&) {
              send(record->failed(ApiError::current()).ollama_body() + '\n');
            }
          }};
}

// Clients draw a bar for each digest.
OnProgress progress_to(const Report& report) {
  using Clock = std::chrono::steady_clock;
  return [&report, last = Clock::time_point()](const DownloadProgress& now) mutable {
    const bool ends = now.total > 0 && now.done == now.total;
    if (!ends && Clock::now() - last < std::chrono::milliseconds(100)) return;
    last = Clock::now();
    if (now.stage != DownloadProgress::Stage::downloading)
      return report({{"status", now.stage == DownloadProgress::Stage::checking ? "verifying sha256 digest"
                                                                               : "pulling manifest"}});
    const std::string half = digest(now.file).hex();
    report({{"status", fmt::format("pulling {}", now.file)},
            {"digest", now.file.starts_with("sha256:") ? std::string(now.file) : "sha256:" + half + half},
            {"total", now.total},
            {"completed", now.done}});
  };
}

LocalModel existing_model(const std::string& name) {
  if (std::optional<LocalModel> model = find_local_model(name)) return std::move(*model);
  throw UnknownModel(name);
}

HttpResponse pull(const RouteCall& call) {
  return with_statuses(call, [name = model_name_in(call.body), &host = call.host](const Report& report) {
    report({{"status", "pulling manifest"}});
    const std::optional<LocalModel> before = find_local_model(name);
    pull_as_ollama(name, progress_to(report));
    if (before) host.unload(name);  // it may have changed
  });
}

Recipe::Files read_files(const Field& field) {
  Recipe::Files files;
  if (!field) return files;
  for (const auto& [name, digest] : field.object().items()) files[name] = field[name].text();
  return files;
}

Recipe read_recipe(const Field& body) {
  constexpr std::pair<const char*, const char*> kRefused[] = {
      {"quantize", "create the model without it, and then run 'hone config set --model NAME quantize q4_k_m'"},
      {"draft_files", "create the model without it, and then run 'hone config set --model NAME draft MODEL'"},
      {"modelfile", "send its parts, as today's clients do"},
      {"remote_host", "Hone runs models only on this machine"}};
  for (const auto& [name, remedy] : kRefused) {
    if (body[name] && body[name] != "" && !body[name].json().empty())
      body[name].refuse(fmt::format("is not supported; {}", remedy));
  }
  Recipe recipe{.from = body["from"].text_or_empty(),
                .files = read_files(body["files"]),
                .adapters = read_files(body["adapters"]),
                .renderer = body["renderer"].text_or_empty()};
  if (recipe.from.empty() && recipe.files.empty()) body["from"].refuse("or files is required");
  for (const char* kind : {"system", "template"}) {
    if (std::string text = body[kind].text_or_empty(); !text.empty()) recipe.texts[kind] = std::move(text);
  }
  const Field license = body["license"];
  for (const Field& one : license.is_text() ? std::vector{license} : license.items())
    append_text(recipe.texts["license"], one.text());
  if (!body["messages"].items().empty()) recipe.texts["messages"] = to_text(body["messages"].json());
  if (body["parameters"]) recipe.parameters = body["parameters"].object();
  return recipe;
}

HttpResponse create(const RouteCall& call) {
  return with_statuses(call, [name = model_name_in(call.body), recipe = read_recipe(call.body),
                              &host = call.host](const Report& report) {
    if (!recipe.from.empty() && !find_local_model(recipe.from)) pull_as_ollama(recipe.from, progress_to(report));
    report({{"status", "writing manifest"}});
    create_model(name, recipe);
    host.unload(name);
  });
}

HttpResponse copy_model(const RouteCall& call) {
  const std::string name = call.body["destination"].text();
  create_model(name, {.from = existing_model(call.body["source"].text()).name});
  call.host.unload(name);
  return {};
}

HttpResponse delete_model(const RouteCall& call) {
  const LocalModel model = existing_model(model_name_in(call.body));
  if (model.removable()) call.host.unload(model.name);
  remove_model(model.name);
  return {};
}

HttpResponse blob(const RouteCall& call) {
  const std::string digest = call.request.path.substr(call.request.path.rfind('/') + 1);
  if (call.request.method != "POST") return {.status = exists(blob_path(digest)) ? 200 : 404};
  if (!call.request.read_upload) throw InvalidRequest("", "the blob must be the whole body");
  receive_blob(digest, call.request.read_upload);
  return {.status = 201};
}

}  // namespace

void add_ollama_library_routes(Server& server) {
  server.add({"POST", "/api/pull", pull});
  server.add({"POST", "/api/create", create});
  server.add({"POST", "/api/copy", copy_model});
  server.add({"DELETE", "/api/delete", delete_model});
  server.add({"GET", "/api/blobs/*", blob});
  server.add({.method = "POST", .path = "/api/blobs/*", .answer = blob, .upload = true});
}

}  // namespace hone
