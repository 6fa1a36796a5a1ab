
#include "base/files.h"
#include "base/folders.h"
#include "base/log.h"
#include "base/rewrite.h"
#include "base/signals.h"
#include "base/temporary_folder.h"
#include "cli/server_setup.h"
#include "cli/verb.h"
#include "text/characters.h"

namespace hone {
namespace {

namespace fs = std::filesystem;

// Each launch has a private folder, whose lock shows that its agent still runs. Clears away those that were killed.
bool any_launch_runs(const fs::path& parent) {
  bool in_use = false;
  std::error_code ignored;
  for (const fs::path& folder : list_folder(parent)) {
    if (!fs::exists(folder / "lock")) continue;
    if (FileLock::attempt(folder / "lock")) {
      fs::remove_all(folder, ignored);
    } else {
      in_use = true;
    }
  }
  return in_use;
}

class LaunchVerb final : public Verb {
 public:
  void declare(Arguments& arguments) override {
    declare_agent(arguments, agent_);
    arguments.texts("ARGS", "", agent_arguments_, "For the agent, after --");
    arguments.text("--model", "MODEL", model_.name,
                   "What to load, or to ask a running server for. Default: as for run");
    address_.declare(arguments);
    model_.declare_options(arguments);
    arguments.hidden = true;  // the settings give them
    setup_.declare(arguments);
  }

  int run() override {
    const std::optional<fs::path> program = find_program(agent_->name);
    if (!program) fail("{} is not installed; install it with: {}", agent_->title, agent_->install);
    const bool running = address_.options.port != 0 && address_.try_call("GET", "/health");
    if (!running) start_server();

    const Endpoint endpoint = address_.endpoint(model_.name);
    agent_->check(endpoint);
    if (running) {
      fmt::print(stderr, "Using the running server at {}, which has {}.\n", endpoint.url, printable(endpoint.model));
    }
    Interrupts interrupts;
    const int status = run_agent(*program, endpoint, interrupts);
    if (server_) outlast_other_agents(interrupts);
    return status;
  }

 private:
  [[nodiscard]] fs::path folder() const { return cache_folder() / "launch" / std::to_string(address_.options.port); }

  // In this process, so that nothing is left holding the model's memory afterwards.
  void start_server() {
    if (!is_loopback(reachable(address_.options.host)))
      fail("no server answers at {}; start one there first", address_.url());
    setup_.start(server_);
    const fs::path model = model_.resolve();
    const fs::path log = folder() / "server.log";
    fmt::print(stderr, "Starting a server at {}; its log is {}\n", address_.url(), log.string());
    log_to_file(log);
    configure_log(setup_.log);
    model_.tune_options.clear();  // an agent is about to use it
    model_.fix(server_->models(), model);
    server_->open();
  }

  int run_agent(const fs::path& program, const Endpoint& endpoint, Interrupts& interrupts) {
    const TemporaryFolder scratch(folder());
    const FileLock running = FileLock::wait(scratch.path() / "lock");
    Launch launch = agent_->launch(endpoint, scratch.path());
    for (const auto& [path, text] : launch.files) replace_file(path, text, kPrivateFile);
    launch.variables.merge(proxy_exception(endpoint));
    launch.arguments.insert(launch.arguments.begin(), program.string());
    launch.arguments.insert(launch.arguments.end(), agent_arguments_.begin(), agent_arguments_.end());
    return interrupts.run_in_foreground(launch.arguments, launch.variables);
  }

  void outlast_other_agents(Interrupts& interrupts) const {
    for (bool told = false; any_launch_runs(folder()); told = true) {
      if (!told) fmt::print(stderr, "Other launched agents use this server; it stops after them, or on Ctrl-C.\n");
      if (interrupts.take(std::chrono::seconds(1)) != Interrupts::Kind::none) return;
    }
  }

  const Agent* agent_ = nullptr;
  std::vector<std::string> agent_arguments_;
  ServerSetup setup_;
  ModelArguments& model_ = setup_.model;
  ServerArguments& address_ = setup_.address;
  std::optional<Server> server_;
};

}  // namespace

std::unique_ptr<Verb> make_launch() { return std::make_unique<LaunchVerb>(); }

}  // namespace hone
