// `hone ps` and `hone stop`.
#include "base/memory.h"
#include "cli/server_arguments.h"
#include "cli/table.h"
#include "cli/verb.h"
#include "text/request_json.h"

namespace hone {
namespace {

class ListLoaded final : public Verb {
 public:
  void declare(Arguments& arguments) override {
    server_.declare(arguments);
    arguments.json(json_);
  }

  int run() override {
    server_.find_server();
    std::ignore = server_.models();  // throws unless it is Hone
    const Json models = Json::parse(server_.call("GET", "/status")).at("models");
    Table rows{{"Loaded", "Memory", "Running", "Unloads"}};
    for (const Json& model : models) {
      const Json& left = model.at("unloads_in_seconds");
      rows.push_back({model.at("name"), model.at("loading") == true ? "loading" : format_bytes(model.at("memory")),
                      model.at("running").dump(), left.is_null() ? "-" : fmt::format("in {} s", left.dump())});
    }
    json_ ? fmt::println("{}", to_text({{"models", models}}, 2)) : print_table(rows);
    return 0;
  }

 private:
  ServerArguments server_;
  bool json_ = false;
};

class Unload final : public Verb {
 public:
  void declare(Arguments& arguments) override {
    arguments.text("MODEL", "", name_, "A name from 'hone ps'. Its running requests finish first").required = true;
    server_.declare(arguments);
  }

  int run() override {
    server_.find_server();
    std::ignore = server_.models();  // throws unless it is Hone
    std::ignore = server_.call("POST", "/models/unload", to_text({{"model", name_}}));
    return 0;
  }

 private:
  ServerArguments server_;
  std::string name_;
};

}  // namespace

std::unique_ptr<Verb> make_ps() { return std::make_unique<ListLoaded>(); }
std::unique_ptr<Verb> make_stop() { return std::make_unique<Unload>(); }

}  // namespace hone
