#include "connect/record.h"

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/files.h"
#include "base/folders.h"
#include "base/rewrite.h"

namespace hone {
namespace {

namespace fs = std::filesystem;

using nlohmann::json;
using Text = std::optional<std::string>;

json saved(const Text& text) { return text ? json(*text) : json(); }
Text loaded(const json& text) { return text.is_null() ? Text() : text.get<std::string>(); }

}  // namespace

// CBOR, because a path or a settings file may hold bytes that JSON cannot.
fs::path record_path(const Agent& agent) { return data_folder() / "connections" / fmt::format("{}.cbor", agent.name); }

Record read_record(const Agent& agent) {
  const fs::path path = record_path(agent);
  if (!fs::exists(path)) return {};
  try {
    Record record;
    for (const json& file : json::from_cbor(read_file(path))) {
      Edit& edit = record.emplace_back(file.at("path"), Contents{loaded(file.at("before"))}, file.at("after"));
      if (file.contains("permissions")) edit.before.permissions = file["permissions"].get<fs::perms>();
      for (const json& change : file.at("changes")) {
        edit.changes.push_back({change.at("key"), loaded(change.at("before")), loaded(change.at("after"))});
      }
    }
    return record;
  } catch (const json::exception&) {
    fail("{} is damaged; delete it, and restore {}'s settings from their .before-hone copies", path.string(),
         agent.title);
  }
}

void write_record(const Agent& agent, const Record& record) {
  if (record.empty()) {
    fs::remove(record_path(agent));
    return;
  }
  json files;
  for (const Edit& edit : record) {
    json file{{"path", edit.path}, {"before", saved(edit.before.text)}, {"after", edit.after}, {"changes", nullptr}};
    if (edit.before.permissions) file["permissions"] = *edit.before.permissions;
    for (const Change& change : edit.changes) {
      file["changes"].push_back(
          {{"key", change.key}, {"before", saved(change.before)}, {"after", saved(change.after)}});
    }
    files.push_back(file);
  }
  std::string bytes;
  json::to_cbor(files, bytes);
  save_private_file(record_path(agent), bytes);
}

}  // namespace hone
