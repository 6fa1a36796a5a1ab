#include "base/signals.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <ranges>

#include "base/descriptor.h"
#include "base/posix/calls.h"
#include "base/variables.h"

namespace hone {
namespace {

constexpr std::array kSignals{SIGINT, SIGTERM, SIGHUP};

// A handler can reach only globals. The pipe stays open for good, since one may still be running.
std::array<int, 2> arrivals{-1, -1};
std::array<struct sigaction, kSignals.size()> earlier_actions;
std::atomic<pid_t> foreground_child = 0;

void note(int signal) {
  const int saved = errno;
  const pid_t child = foreground_child;
  const auto kind = static_cast<char>(signal == SIGINT ? Interrupts::Kind::keyboard : Interrupts::Kind::terminate);
  if (child != 0 && signal != SIGINT) kill(child, signal);
  if (child == 0 || signal != SIGINT) [[maybe_unused]]
    const ssize_t written = write(arrivals[1], &kind, 1);
  errno = saved;
}

std::vector<std::string> environment_with(const std::map<std::string, std::string>& variables) {
  std::vector<std::string> lines;
  for (char** line = environ; *line != nullptr; ++line) {
    const std::string text = *line;
    if (!variables.contains(text.substr(0, text.find('=')))) lines.push_back(text);
  }
  for (const auto& [name, value] : variables) lines.push_back(fmt::format("{}={}", name, value));
  return lines;
}

}  // namespace

Interrupts::Interrupts() {
  if (arrivals[0] < 0 && !make_pipe(arrivals.data())) fail_with_errno("make", "a pipe");
  for (const int end : arrivals) fcntl(end, F_SETFL, O_NONBLOCK);
  struct sigaction action{};
  action.sa_handler = note;
  action.sa_flags = SA_RESTART;
  for (size_t i = 0; i < kSignals.size(); ++i) {
    sigaction(kSignals[i], nullptr, &earlier_actions[i]);
    const bool under_nohup = kSignals[i] == SIGHUP && earlier_actions[i].sa_handler == SIG_IGN;
    if (!under_nohup) sigaction(kSignals[i], &action, nullptr);
  }
}

Interrupts::~Interrupts() {
  for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &earlier_actions[i], nullptr);
}

// NOLINTBEGIN(readability-convert-member-functions-to-static): they work only while the handlers are in place
Interrupts::Kind Interrupts::take(std::chrono::milliseconds timeout) {
  pollfd readable{.fd = arrivals[0], .events = POLLIN};
  poll(&readable, 1, static_cast<int>(timeout.count()));
  char kind = 0;
  return read(arrivals[0], &kind, 1) == 1 ? static_cast<Kind>(kind) : Kind::none;
}

int Interrupts::run_in_foreground(const std::vector<std::string>& arguments,
                                  const std::map<std::string, std::string>& variables) {
  sigset_t restored;  // a server in this process ignores SIGPIPE, and the program would inherit that
  sigemptyset(&restored);
  sigaddset(&restored, SIGPIPE);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigdefault(&attributes, &restored);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
  pid_t child = 0;
  const int error = posix_spawn(&child, arguments[0].c_str(), nullptr, &attributes, pointers(arguments).data(),
                                pointers(environment_with(variables)).data());
  posix_spawnattr_destroy(&attributes);
  errno = error;
  if (error != 0) fail_with_errno("run", arguments[0]);

  foreground_child = child;
  int status = 0;
  uninterrupted([&] { return waitpid(child, &status, 0); });
  foreground_child = 0;
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
// NOLINTEND(readability-convert-member-functions-to-static)

std::optional<std::filesystem::path> find_program(std::string_view name) {
  const std::string folders = variable("PATH").value_or("");
  for (const auto folder : std::views::split(folders, ':')) {
    const std::filesystem::path path = std::filesystem::path(folder.begin(), folder.end()) / name;
    if (!folder.empty() && access(path.c_str(), X_OK) == 0 && std::filesystem::is_regular_file(path)) return path;
  }
  return std::nullopt;
}

}  // namespace hone
