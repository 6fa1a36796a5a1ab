#include "base/log.h"
#include "base/signals.h"
#include "cli/llama_flags.h"
#include "cli/server_setup.h"
#include "cli/verb.h"
#include "text/characters.h"

namespace hone {
namespace {

using namespace std::chrono_literals;

constexpr int kLlamaServerPort = 9931;

class Serve final : public Verb {
 public:
  void declare(Arguments& arguments) override {
    setup_.model.declare(arguments);
    setup_.address.declare(arguments);
    setup_.declare(arguments);
    arguments.text("-a,--alias", "NAME", setup_.model.alias,
                   "What to call MODEL in replies and lists. 'hone generate flags' lists llama-server's other flags");
    arguments.flag("--no-ui", "Do not serve the app", [this] { setup_.address.options.interface = false; });
  }

  std::vector<Given> translate(std::vector<std::string>& words, const Arguments& arguments,
                               std::string_view program) override {
    setup_.model.as_llama_server = program == "llama-server";
    LlamaFlags flags = read_llama_flags(words, arguments, setup_.model.as_llama_server);
    notes_ = std::move(flags.notes);
    return std::move(flags.given);
  }

  int run() override {
    configure_log(setup_.log);
    for (const std::string& note : notes_) logger().info("{}", note);
    if (setup_.model.as_llama_server) take_llama_servers_defaults();
    if (setup_.model.name.empty()) refuse_options_of_one_model();

    std::optional<Server> started;
    setup_.start(started);
    Server& server = *started;
    const std::optional<ModelInfo> fixed =
        setup_.model.name.empty() ? std::nullopt : std::optional(load(server.models()));

    // Destroyed before the server, so that one more Ctrl-C need not wait for the cache to be saved.
    Interrupts interrupts;
    server.open();
    logger().info("serving {} at {}{}", fixed ? printable(fixed->name) : "this machine's models", server.url(),
                  fixed ? fmt::format(", with a context of {} tokens", fixed->context) : "");

    Interrupts::Kind kind = Interrupts::Kind::none;
    while (kind == Interrupts::Kind::none) kind = interrupts.take(24h);
    if (kind == Interrupts::Kind::terminate) drain(server, interrupts);
    logger().info("stopping");
    return 0;
  }

 private:
  // Whoever gives llama-server an address and no key means to let that network ask the model. It gets no more than
  // that.
  void take_llama_servers_defaults() {
    ServerOptions& options = setup_.address.options;
    if (!setup_.address.port_chosen) options.second_port = kLlamaServerPort;
    if (is_loopback(options.host) || !options.access.api_key.empty() || setup_.keyless || options.ollama) return;
    logger().warn("whoever can reach {} may use the model; add --api-key KEY to keep others out", options.host);
    setup_.keyless = options.access.local_interface = true;
  }

  void refuse_options_of_one_model() const {
    const Arguments& arguments = *setup_.model.declared;
    for (const Given& given : arguments.typed) {
      if (given.key == "alias" || arguments.find(given.key)->scope == Arguments::Scope::model)
        fail("{} needs a MODEL; name one, or leave it out", given.origin);
    }
  }

  ModelInfo load(ModelHost& host) {
    const std::filesystem::path path = setup_.model.resolve();
    logger().info("loading {}", printable(path.string()));
    setup_.model.fix(host, path);
    return host.loaded().front().info;
  }

  void drain(Server& server, Interrupts& interrupts) const {
    server.drain();
    if (server.models().busy()) logger().info("draining: running requests have {} s to finish", setup_.drain.count());
    const auto deadline = std::chrono::steady_clock::now() + setup_.drain;
    while (server.models().busy() && std::chrono::steady_clock::now() < deadline) {
      if (interrupts.take(50ms) != Interrupts::Kind::none) return;
    }
  }

  ServerSetup setup_;
  std::vector<std::string> notes_;  // for the log
};

}  // namespace

std::unique_ptr<Verb> make_serve() { return std::make_unique<Serve>(); }

}  // namespace hone
