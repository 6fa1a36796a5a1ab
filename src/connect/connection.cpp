#include "connect/connection.h"

#include <algorithm>
#include <ranges>

#include "base/fail.h"
#include "base/files.h"
#include "base/rewrite.h"
#include "connect/record.h"

namespace hone {
namespace {

namespace fs = std::filesystem;

using Files = std::map<fs::path, Contents>;

constexpr size_t kMaxSettingsBytes = size_t{4} << 20;
constexpr int kMostLinks = 40;  // in a chain, as on Linux

Contents read_settings(const fs::path& path) {
  if (!fs::exists(path)) return {};
  if (File(path).size() > kMaxSettingsBytes) fail("{} is larger than the limit of 4 MiB", path.string());
  return {read_file(path)};
}

// Dotfile managers make links, also to files that are not there yet.
fs::path link_target(fs::path path) {
  for (int links = 0; links < kMostLinks && fs::is_symlink(path); ++links) {
    path = path.parent_path() / fs::read_symlink(path);
  }
  return path;
}

void write_settings(const Files& files) {
  for (const auto& [name, contents] : files) {
    const fs::path path = link_target(name);
    const Contents old = read_settings(path);
    const fs::perms held = old.text ? fs::status(path).permissions() : kPrivateFile;
    const fs::perms wanted = contents.permissions.value_or(held);
    if (!contents.text) {
      fs::remove(path);
    } else if (contents.text != old.text || wanted != held) {
      rewrite_text_file(path, *contents.text, wanted);
    }
  }
}

template <class Function>
std::string edited(const fs::path& path, const std::string& text, Function edit) {
  try {
    Document document(path, text);
    edit(document);
    return document.text();
  } catch (const Error& error) {
    fail("cannot edit {}: {}; nothing was changed, so mend it and try again", path.string(), error.what());
  }
}

// A file as it would be had it never been connected.
Contents undone(const fs::path& path, const Record& record) {
  Contents contents = read_settings(path);
  if (!contents.text) return contents;
  auto edits = record | std::views::reverse | std::views::filter([&](const Edit& edit) { return path == edit.path; });
  for (const Edit& edit : edits) {
    if (contents.text == edit.after || contents.text == edit.before.text) return edit.before;
  }
  for (const Edit& edit : edits) {
    contents.text = edited(path, *contents.text, [&](Document& document) { document.undo(edit.changes); });
  }
  return contents;
}

Files undone(const Record& record) {
  Files files;
  for (const Edit& edit : record) files[edit.path] = undone(edit.path, record);
  return files;
}

Edit plan(const SettingsFile& file, const Contents& before) {
  Edit edit{file.path.string(), before};
  edit.after = edited(file.path, before.text.value_or(""), [&](Document& document) {
    document.check();
    for (const Setting& setting : file.settings) document.set(setting.key, setting.value.json, edit.changes);
    document.check();
  });
  return edit;
}

bool holds_key(const SettingsFile& file, const Endpoint& server) {
  const std::string key = Literal(server.api_key).json;
  return !server.api_key.empty() &&
         std::ranges::any_of(file.settings, [&](const Setting& setting) { return setting.value.json == key; });
}

}  // namespace

std::vector<fs::path> connect(const Agent& agent, const Endpoint& server) {
  const FileLock lock = FileLock::wait(record_path(agent).replace_extension("lock"));
  const Record earlier = read_record(agent);
  Files files = undone(earlier);
  Record edits;
  for (const SettingsFile& file : agent.settings(server)) {
    Contents& contents = files.try_emplace(file.path, read_settings(file.path)).first->second;
    const bool secret = holds_key(file, server);
    if (secret && contents.text && !contents.permissions) contents.permissions = fs::status(file.path).permissions();
    contents.text = edits.emplace_back(plan(file, contents)).after;
    if (secret) contents.permissions = contents.permissions.value_or(kPrivateFile) & fs::perms::owner_all;
  }

  std::vector<fs::path> paths;
  for (const Edit& edit : edits) {
    if (edit.before.text) save_private_file(edit.path + ".before-hone", *edit.before.text);
    paths.emplace_back(edit.path);
  }
  // Until every file is written, each may hold either connection, so the record must undo both.
  Record both = earlier;
  both.insert(both.end(), edits.begin(), edits.end());
  write_record(agent, both);
  try {
    write_settings(files);
  } catch (const Error&) {
    const auto untouched = [](const Edit& edit) { return read_settings(edit.path).text == edit.before.text; };
    if (std::ranges::all_of(both, untouched)) write_record(agent, {});
    throw;
  }
  if (!earlier.empty()) write_record(agent, edits);
  return paths;
}

std::vector<fs::path> disconnect(const Agent& agent) {
  const FileLock lock = FileLock::wait(record_path(agent).replace_extension("lock"));
  const Files files = undone(read_record(agent));
  write_settings(files);
  write_record(agent, {});
  std::vector<fs::path> paths;
  for (const auto& file : files) paths.push_back(file.first);
  return paths;
}

bool points_to(const Agent& agent, const Endpoint& server) try {
  for (const SettingsFile& file : agent.settings(server)) {
    const Document document(file.path, read_settings(file.path).text.value_or(""));
    const auto differs = [&](const Setting& setting) {
      return setting.routes && !document.holds(setting.key, setting.value.json);
    };
    if (std::ranges::any_of(file.settings, differs)) return false;
  }
  return true;
} catch (const Error&) {
  return false;  // the agent cannot read them either, or an administrator's outrank them
}

bool is_connected(const Agent& agent) { return fs::exists(record_path(agent)); }

}  // namespace hone
