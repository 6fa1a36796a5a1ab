#include "cli/server_arguments.h"
#include "cli/verb.h"
#include "connect/connection.h"

namespace hone {
namespace {

class Disconnect final : public Verb {
 public:
  void declare(Arguments& arguments) override { declare_agent(arguments, agent_); }

  int run() override {
    const std::vector<std::filesystem::path> files = disconnect(*agent_);
    for (const std::filesystem::path& file : files) fmt::print("Undid Hone's changes to {}\n", file.string());
    if (files.empty()) fmt::print("{} is not connected; nothing was changed.\n", agent_->title);
    return 0;
  }

 private:
  const Agent* agent_ = nullptr;
};

}  // namespace

std::unique_ptr<Verb> make_disconnect() { return std::make_unique<Disconnect>(); }

}  // namespace hone
