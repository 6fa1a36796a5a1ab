#include "base/signals.h"
#include "cli/server_arguments.h"
#include "cli/verb.h"
#include "connect/connection.h"
#include "text/characters.h"

namespace hone {
namespace {

class Connect final : public Verb {
 public:
  void declare(Arguments& arguments) override {
    declare_agent(arguments, agent_);
    arguments.text("--model", "NAME", model_, "One of the server's models. Default: its default");
    address_.declare(arguments);
  }

  int run() override {
    const Endpoint server = address_.endpoint(model_);
    agent_->check(server);
    for (const std::filesystem::path& file : connect(*agent_, server)) fmt::print("Wrote {}\n", file.string());
    fmt::print("{} now uses {} at {}. 'hone disconnect {}' undoes this.\n", agent_->title, printable(server.model),
               server.url, agent_->name);
    if (const auto setting = agent_->project_override != nullptr ? agent_->project_override(server) : std::nullopt) {
      fmt::print("Except in this folder, where {}: remove that, or use 'hone launch {}'.\n", *setting, agent_->name);
    }
    if (!find_program(agent_->name)) fmt::print("It is not installed yet; install it with: {}\n", agent_->install);
    return 0;
  }

 private:
  const Agent* agent_ = nullptr;
  std::string model_;
  ServerArguments address_;
};

}  // namespace

std::unique_ptr<Verb> make_connect() { return std::make_unique<Connect>(); }

}  // namespace hone
