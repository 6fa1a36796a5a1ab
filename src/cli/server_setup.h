#pragma once

#include <chrono>
#include <optional>

#include "cli/model_arguments.h"
#include "cli/server_arguments.h"
#include "server/request_log.h"

namespace hone {

// All that a verb needs to start a server.
struct ServerSetup {
  ModelArguments model;
  ServerArguments address;
  HostOptions host;
  LogOptions log;
  std::chrono::seconds drain{25};  // within the 30 that Kubernetes gives
  bool keyless = false;

  // The options beyond the address and the model's own.
  void declare(Arguments& arguments);
  // Those too: every option that can be a setting.
  void declare_settings(Arguments& arguments);

  // It is not yet open. Throws if it would let other machines in unasked.
  void start(std::optional<Server>& server);
};

}  // namespace hone
