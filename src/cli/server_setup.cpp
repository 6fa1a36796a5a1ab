#include "cli/server_setup.h"

#include "base/folders.h"
#include "cli/server_settings.h"
#include "text/characters.h"

namespace hone {
namespace {

void declare_log(Arguments& arguments, LogOptions& log) {
  using namespace spdlog::level;
  arguments.choice("--log-format", log.json, "json writes an object a line", {{"text", false}, {"json", true}});
  arguments.choice("--log-level", log.level, "debug adds the requests that only read. Default: info",
                   {{"off", off}, {"error", err}, {"warning", warn}, {"info", info}, {"debug", debug}});
  arguments.value("--log-file", "FILE", "Add the log to this file too",
                  [&](const std::string& path) { log.file = expand_home(path); });
}

}  // namespace

void ServerSetup::declare(Arguments& arguments) {
  ServerOptions& options = address.options;
  arguments.scope = Arguments::Scope::general;
  arguments.flag("--no-api-key", keyless, "Listen beyond this machine with no key: whoever can connect may use it");
  arguments.texts("--allow-host", "NAME", options.access.hosts,
                  "A name by which clients may reach a server with no key");
  arguments.texts("--allow-origin", "URL", options.access.origins,
                  "A web page that may call, such as http://localhost:3000");
  arguments.value("--api-prefix", "PREFIX", "A path below which the routes are found too",
                  [&](const std::string& prefix) {
                    options.prefix.clear();
                    for (const std::string& part : split(prefix, '/')) options.prefix += '/' + part;
                  });
  arguments
      .number("--unload-after", host.unload_after, "With no MODEL: seconds that an unused one stays. Default: 1800", 0,
              1'000'000'000)
      .placeholder = "SECONDS";
  arguments.number("--max-models", host.max_models, "With no MODEL: the most that are loaded at once. Default: 4", 1);
  arguments.number("--drain", drain, "Seconds that running requests get after SIGTERM. Default: 25", 0).placeholder =
      "SECONDS";
  declare_log(arguments, log);
  arguments.flag("--log-prompts", options.log_prompts, "Put each prompt's text in the log");
  model.declare_queue(arguments);
  model.declare_replies(arguments);
}

void ServerSetup::declare_settings(Arguments& arguments) {
  model.declare_options(arguments);
  address.declare(arguments);
  declare(arguments);
}

void ServerSetup::start(std::optional<Server>& server) {
  ServerOptions& options = address.options;
  if (!is_loopback(options.host) && options.access.api_key.empty() && !keyless)
    fail("other machines can reach {}; add --api-key KEY, or --no-api-key to let anyone in", options.host);
  options.port = server.emplace(options, settings_under(model)).port();
}

}  // namespace hone
