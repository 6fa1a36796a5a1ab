#include <fmt/core.h>

#include "base/memory.h"
#include "cli/server_arguments.h"
#include "cli/verb.h"
#include "engine/quantized.h"
#include "server/json.h"
#include "state/folder.h"

namespace hone {
namespace {

class ManageCache final : public Verb {
 public:
  void declare(Arguments& arguments) override {
    arguments.flag("--clear", clear_, "Remove it, and have the server, if one is running, forget what it holds");
    server_.declare(arguments);
    arguments.json(json_);
  }

  int run() override {
    if (clear_) clear();
    const std::string folder = state::state_folder().string();
    const size_t bytes = state::state_folder_bytes();
    size_t quantized = 0;
    for (const auto& entry : list_folder(quantized_folder())) {
      std::error_code gone;
      const size_t size = entry.file_size(gone);
      quantized += gone ? 0 : size;
    }
    if (json_) {
      fmt::print("{}\n", to_text({{"folder", folder}, {"bytes", bytes}, {"quantized_bytes", quantized}}));
    } else {
      fmt::print("{} in {}\n", format_bytes(bytes), folder);
      if (quantized > 0)
        fmt::print("{} of quantised models in {}, which may be deleted\n", format_bytes(quantized),
                   quantized_folder().string());
    }
    return 0;
  }

 private:
  void clear() const {
    if (const size_t left = state::shrink_state_folder(0); left > 0) {
      fail("cannot remove {} from {}; check its permissions", format_bytes(left), state::state_folder().string());
    }
    if (!server_.try_call("GET", "/health")) return;
    (void)server_.models();  // throws unless it is Hone
    (void)server_.call("DELETE", "/cache");
  }

  ServerArguments server_;
  bool clear_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Verb> make_cache() { return std::make_unique<ManageCache>(); }

}  // namespace hone
