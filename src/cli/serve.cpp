#include "base/log.h"
#include "base/signals.h"
#include "cli/llama_server_flags.h"
#include "cli/model_arguments.h"
#include "cli/server_arguments.h"
#include "cli/verb.h"
#include "text/characters.h"

namespace hone {
namespace {

using namespace std::chrono_literals;

constexpr int kOllamaPort = 11434;
constexpr int kNoPort = -1;

class Serve final : public Verb {
 public:
  void declare(Arguments& arguments) override {
    model_.declare(arguments);
    address_.declare(arguments);
    address_.options.port = kNoPort;
    Access& access = address_.options.access;
    arguments.flag("--no-api-key", keyless_, "Listen beyond this machine with no key: whoever can connect may use it");
    arguments.texts("--allow-host", "NAME", access.hosts, "A name by which clients may reach a server with no key");
    arguments.texts("--allow-origin", "URL", access.origins, "A web page that may call, such as http://localhost:3000");
    arguments.flag("--ollama", address_.options.ollama,
                   "Speak Ollama's protocol too; the port's default is then 11434");
    arguments.text("-a,--alias", "NAME", alias_, "What to call MODEL in replies and lists");
    arguments.number("--idle", model_.options.idle, "Seconds after which unused cache moves to disk. Default: 600", 0)
        .placeholder = "SECONDS";
    arguments
        .number("--unload-after", host_.unload_after, "With no MODEL: seconds that an unused one stays. Default: 1800",
                0, 1'000'000'000)
        .placeholder = "SECONDS";
    arguments.number("--max-models", host_.max_models, "With no MODEL: the most that are loaded at once. Default: 4",
                     1);
    arguments.number("--max-queue", model_.options.max_queue, "Requests that may wait; more get 429. Default: 256", 1);
    arguments.number("--drain", drain_, "Seconds that running requests get after SIGTERM. Default: 25", 0).placeholder =
        "SECONDS";
    declare_sampling(arguments, address_.options.sampling);
    llama_.declare(arguments, model_);
  }

  int run() override {
    llama_.apply(model_);
    ServerOptions& options = address_.options;
    if (options.port == kNoPort) options.port = options.ollama ? kOllamaPort : ServerOptions().port;
    if (!is_loopback(options.host) && options.access.api_key.empty() && !keyless_) {
      fail("other machines can reach {}; add --api-key KEY, or --no-api-key to let anyone in", options.host);
    }
    if (model_.name.empty()) refuse_options_of_one_model();
    host_.engine = model_.options;
    host_.tune_options = model_.kernel_options();

    Server server(options, host_);
    const std::optional<ModelInfo> fixed = model_.name.empty() ? std::nullopt : std::optional(load(server.models()));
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
  void refuse_options_of_one_model() const {
    const RopeScaling& rope = model_.options.rope;
    for (const auto& [flag, given] : {std::pair{"--alias", !alias_.empty()},
                                      {"--draft", !model_.draft.empty()},
                                      {"--lora", !model_.options.adapters.empty()},
                                      {"--mmproj", !model_.options.projector.value_or("").empty()},
                                      {"--quantize", model_.options.quantize != Quantization::none},
                                      {"--chat-template-file", !model_.options.chat_template.empty()},
                                      {"--rope-scaling", rope.type.has_value()},
                                      {"--rope-scale", rope.factor.has_value()},
                                      {"--yarn-orig-ctx", rope.original_context.has_value()}}) {
      if (given) fail("{} needs a MODEL; name one, or leave it out", flag);
    }
  }

  ModelInfo load(ModelHost& host) const {
    const std::filesystem::path path = model_.resolve();
    logger().info("loading {}", printable(path.string()));
    model_.fix(host, path, alias_);
    return host.loaded().front().info;
  }

  void drain(Server& server, Interrupts& interrupts) const {
    server.drain();
    if (server.models().busy()) logger().info("draining: running requests have {} s to finish", drain_.count());
    const auto deadline = std::chrono::steady_clock::now() + drain_;
    while (server.models().busy() && std::chrono::steady_clock::now() < deadline) {
      if (interrupts.take(50ms) != Interrupts::Kind::none) return;
    }
  }

  ModelArguments model_;
  ServerArguments address_;
  LlamaServerFlags llama_;
  ModelHost::Options host_;
  std::string alias_;
  std::chrono::seconds drain_ = 25s;  // within the 30 that Kubernetes gives
  bool keyless_ = false;
};

}  // namespace

std::unique_ptr<Verb> make_serve() { return std::make_unique<Serve>(); }

}  // namespace hone
