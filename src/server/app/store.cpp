// The schema of app.sqlite, and the routes for settings and tuning reports.
#include <fmt/core.h>

#include <chrono>
#include <map>
#include <tuple>

#include "base/folders.h"
#include "server/app/routes.h"
#include "server/app/store.h"

namespace hone::app {
namespace {

// docs/app.md describes the file; every later release must open it. Add to the end, and never edit.
constexpr const char* kMigrations[] = {
    R"(
  CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
  CREATE TABLE chats (id TEXT PRIMARY KEY, title TEXT NOT NULL, updated INTEGER NOT NULL, revision INTEGER NOT NULL,
                      messages TEXT NOT NULL);
  CREATE TABLE tunings (model TEXT PRIMARY KEY, updated INTEGER NOT NULL, report TEXT NOT NULL);
)",
    "ALTER TABLE chats ADD COLUMN tagged INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE chats ADD COLUMN shown INTEGER NOT NULL DEFAULT -1",
};

constexpr size_t kMaxInstructionBytes = 256 * 1024;

void check_setting(const std::string& name, const Field& value) {
  if (name == "theme") {
    if (value != "system" && value != "light" && value != "dark") value.refuse("must be system, light or dark");
  } else if (name == "instructions") {
    text_within(value, kMaxInstructionBytes);
  } else if (name == "temperature") {
    std::ignore = value.number(0, 2);
  } else if (name == "reasoning") {
    std::ignore = value.flag();
  } else {
    value.refuse("is not a setting");
  }
}

// Changes those that the body names.
void write_settings(const Field& body) {
  std::map<std::string, std::string> settings;  // of a repeated name the last counts, as in Field
  for (const auto& [name, value] : body.object().items()) {
    if (!settings.contains(name)) check_setting(name, body[name]);
    settings[name] = to_text(value);
  }
  Transaction transaction = begin_transaction();
  for (const auto& [name, value] : settings) transaction.run("REPLACE INTO settings VALUES (?, ?)", {name, value});
  transaction.commit();
}

Json list_tunings() {
  return to_array(begin_transaction().run("SELECT model, updated, report FROM tunings"), [](const auto& row) {
    return Json{{"model", row[0]}, {"updated", std::stoll(row[1])}, {"report", Json::parse(row[2])}};
  });
}

}  // namespace

Transaction begin_transaction() { return {data_folder() / "app.sqlite", kMigrations}; }

int64_t now_ms() {
  using namespace std::chrono;
  return duration_cast<milliseconds>(system_clock::now().time_since_epoch()).count();
}

std::string text_within(const Field& field, size_t most) {
  std::string text = field.text();
  if (text.size() > most) field.refuse(fmt::format("is longer than the limit of {} bytes", most));
  return text;
}

Json read_settings() {
  Json settings = Json::object();
  for (const auto& row : begin_transaction().run("SELECT name, value FROM settings"))
    settings[row[0]] = Json::parse(row[1]);
  return settings;
}

void save_tuning(const std::string& model, const std::string& report) {
  if (!parse_object(report)) return;
  Transaction transaction = begin_transaction();
  transaction.run("REPLACE INTO tunings VALUES (?, ?, ?)", {model, now_ms(), report});
  transaction.commit();
}

void add_store_routes(const Routes& routes) {
  routes.topic("settings", kStoreInterval, read_settings);
  routes.topic("tunings", kStoreInterval, list_tunings);
  const auto write = [events = routes.events](const RouteCall& call) {
    write_settings(call.body);
    events->changed({"settings"});
    return Json::object();
  };
  routes.post("settings", write, /*while_draining=*/true);
}

}  // namespace hone::app
