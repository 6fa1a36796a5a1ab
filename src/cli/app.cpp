#include <cstdio>

#include "base/console.h"
#include "base/folders.h"
#include "base/log.h"
#include "base/signals.h"
#include "cli/server_setup.h"
#include "cli/verb.h"

namespace hone {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

std::optional<fs::path> desktop_shell() {
  const fs::path own = executable_path();
  const fs::path beside = (own.parent_path() / "hone-desktop").replace_extension(own.extension());
  return fs::exists(beside) ? beside : find_program("hone-desktop");
}

// Some openers return only when the browser does. False if the user interrupted that.
bool open_in_browser(const std::string& url, Interrupts& interrupts) {
  constexpr int kEndedBySignal = 128;
  for (const char* name : {"xdg-open", "open", "explorer"}) {
    if (const auto opener = find_program(name)) {
      return interrupts.run_in_foreground({opener->string(), url}, {}) < kEndedBySignal;
    }
  }
  return true;
}

void wait_for_end_of_input(Interrupts& interrupts) {
  while (interrupts.take() == Interrupts::Kind::none) {
    if (input_arrives(500ms) && std::getchar() == EOF) return;
  }
}

class App final : public Verb {
 public:
  void declare(Arguments& arguments) override {
    arguments.hidden = true;  // the settings give them
    setup_.declare_settings(arguments);
    arguments.hidden = false;
    arguments.show("port");
    arguments.flag("--browser", browser_, "Use the browser even if the desktop app is installed");
    arguments.flag("--attached", attached_,
                   "Open nothing: print the address, and stop a server that this started when standard input ends");
  }

  int run() override {
    if (const auto shell = browser_ || attached_ ? std::nullopt : desktop_shell()) {
      return Interrupts().run_in_foreground({shell->string(), "--port", std::to_string(address_.options.port)}, {});
    }
    std::optional<Server> server;
    if (!finds_server()) start(server);
    Interrupts interrupts;  // destroyed first, so that a second Ctrl-C need not wait for the cache to be saved
    fmt::println("{}", address_.url());
    std::fflush(stdout);
    if (attached_) {
      if (server) wait_for_end_of_input(interrupts);
    } else {
      if (server) logger().info("serving until Ctrl-C");
      if (open_in_browser(address_.url(), interrupts) && server) interrupts.wait();
    }
    return 0;
  }

 private:
  [[nodiscard]] bool finds_server() const {
    const std::optional<std::string> page = address_.options.port != 0 ? address_.try_call("GET", "/") : std::nullopt;
    if (page && page->find("<title>Hone</title>") == std::string::npos) {
      fail("another program answers at {}; stop it, or choose another --port", address_.url());
    }
    return page.has_value();
  }

  void start(std::optional<Server>& server) {
    if (attached_) log_to_file(cache_folder() / "app.log");
    configure_log(setup_.log);
    setup_.start(server);
    server->open();
  }

  ServerSetup setup_;
  ServerArguments& address_ = setup_.address;
  bool browser_ = false;
  bool attached_ = false;
};

}  // namespace

std::unique_ptr<Verb> make_app() { return std::make_unique<App>(); }

}  // namespace hone
