#include "base/worker.h"

#include <sys/resource.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <thread>

namespace hone {

int process_id() { return getpid(); }

// It polls, since macOS has no signal for a parent's end, and Linux's would not reach this one's children.
void tie_to_parent(int parent) {
  const rlimit none{};
  setrlimit(RLIMIT_CORE, &none);
  setpgid(0, 0);
  std::thread([parent] {
    while (getppid() == parent) std::this_thread::sleep_for(std::chrono::milliseconds(50));
    kill(-getpid(), SIGKILL);
  }).detach();
}

void set_variable(const char* name, const std::string& value) { setenv(name, value.c_str(), 1); }

}  // namespace hone
