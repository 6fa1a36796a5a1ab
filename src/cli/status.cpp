#include <fmt/core.h>

#include "base/memory.h"
#include "cli/server_arguments.h"
#include "cli/verb.h"
#include "server/json.h"
#include "text/characters.h"

namespace hone {
namespace {

uint64_t count(const Json& group, const char* name) { return group.at(name); }
std::string bytes(const Json& group, const char* name) { return format_bytes(count(group, name)); }

void print_models(const Json& models) {
  if (models.empty()) fmt::print("Loaded       none\n");
  for (const Json& model : models) {
    std::string state = fmt::format("{}, {} running", bytes(model, "memory"), count(model, "running"));
    if (!model.at("unloads_in_seconds").is_null()) {
      state += fmt::format(", unloads in {} s", count(model, "unloads_in_seconds"));
    }
    fmt::print("{:<13}{} ({})\n", &model == &models.front() ? "Loaded" : "",
               printable(model.at("name").get<std::string>()), model.at("loading") == true ? "loading" : state);
  }
}

void print_summary(const Json& status) {
  const Json& totals = status.at("totals");
  fmt::print("Requests     {} running, {} queued; {} so far, {} refused, {} failed, {} pre-empted\n",
             status.at("sessions").size(), count(status, "queued"), count(totals, "requests"), count(totals, "refused"),
             count(totals, "failed"), count(totals, "preemptions"));
  if (const uint64_t prompt = count(totals, "prompt_tokens"); prompt > 0) {
    fmt::print("Cache        {}% of {} prompt tokens, in {} hits\n", 100 * count(totals, "cached_tokens") / prompt,
               prompt, count(totals, "cache_hits"));
  }
  if (const Json& mean = status.at("mean_first_token_seconds"); !mean.is_null()) {
    fmt::print("First token  {:.2f} s on average\n", mean.get<double>());
  }
  const Json& memory = status.at("memory");
  fmt::print("Memory       {} resident, with a budget of {}\n", bytes(memory, "resident"), bytes(memory, "budget"));
  for (const char* kind : {"weights", "scratch", "pages", "recurrent", "snapshots"}) {
    fmt::print("  {:<11}{}\n", kind, bytes(memory, kind));
  }
  if (const Json& disk = status.at("disk"); count(disk, "limit") > 0) {
    fmt::print("Disk         {} of {}; {} written, {} read\n", bytes(disk, "stored"), bytes(disk, "limit"),
               bytes(disk, "written"), bytes(disk, "read"));
  } else {
    fmt::print("Disk         off\n");
  }
}

void print_sessions(const Json& sessions) {
  constexpr auto kRow = "{:>8} {:>8} {:>8} {:>8} {:>10} {:>8}\n";
  if (!sessions.empty())
    fmt::print("\nRunning\n{}", fmt::format(kRow, "request", "prompt", "cached", "read", "generated", "seconds"));
  for (const Json& row : sessions) {
    fmt::print(kRow, count(row, "id"), count(row, "prompt_tokens"), count(row, "cached_tokens"),
               count(row, "read_tokens"), count(row, "completion_tokens"), count(row, "seconds"));
  }
}

void print_misses(const Json& misses) {
  constexpr auto kRow = "{:>8} {:>8} {:>8} {:>12} {:>11}\n";
  if (!misses.empty())
    fmt::print("\nLatest misses\n{}", fmt::format(kRow, "request", "prompt", "cached", "diverged at", "in message"));
  for (const Json& row : misses) {
    fmt::print(kRow, count(row, "id"), count(row, "prompt_tokens"), count(row, "cached_tokens"),
               count(row, "diverged_at"), row.at("message").is_null() ? "-" : std::to_string(count(row, "message")));
  }
}

class ShowStatus final : public Verb {
 public:
  void declare(Arguments& arguments) override {
    server_.declare(arguments);
    arguments.json(json_);
  }

  int run() override {
    server_.find_server();
    const std::vector<Endpoint> models = server_.models();
    const Json status = Json::parse(server_.call("GET", "/status"));
    if (json_) {
      fmt::print("{}\n", status.dump(2));
      return 0;
    }
    const std::string served =
        models.size() == 1 ? printable(models[0].model) : fmt::format("{} models", models.size());
    fmt::print("Serving      {} at {}\n", served, server_.url());
    print_models(status.at("models"));
    print_summary(status);
    print_sessions(status.at("sessions"));
    print_misses(status.at("misses"));
    return 0;
  }

 private:
  ServerArguments server_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Verb> make_status() { return std::make_unique<ShowStatus>(); }

}  // namespace hone
