#include "doctor/redact.h"

#include <algorithm>
#include <cctype>
#include <regex>
#include <vector>

#include "base/folders.h"
#include "base/system.h"
#include "base/variables.h"
#include "device/tools.h"

namespace hone::doctor {
namespace {

struct Replacement {
  std::string secret;
  std::string name;
};

// The longest first, since one may hold another.
std::vector<Replacement> longest_first(std::vector<Replacement> list) {
  std::erase_if(list, [](const Replacement& one) { return one.secret.size() <= 1; });
  std::ranges::stable_sort(list, std::greater(), [](const Replacement& one) { return one.secret.size(); });
  return list;
}

// Their names may hold any character, so they are known by their text. Those that may
// hold the user's own become an ordinary path.
std::vector<Replacement> known_folders() {
  std::error_code none;
  const std::filesystem::path temporary = (std::filesystem::temp_directory_path(none) / "").parent_path();
  std::vector<Replacement> folders;
  for (const auto& [folder, name] : {std::pair{cache_folder(), "<cache>"},
                                     {tools_folder(), "<tools>"},
                                     {executable_path().parent_path().parent_path(), "/a/folder"},
                                     {temporary, "/a/folder"},
                                     {std::filesystem::current_path(none), "/a/folder"},
                                     {home_folder(), "/a/folder"}}) {
    folders.insert(folders.end(), {{folder.string(), name}, {folder.generic_string(), name}});
  }
  return longest_first(folders);
}

std::vector<Replacement> known_names() {
  const std::string host = host_name();
  return longest_first({{user_name(), "<user>"},
                        {variable("USER").value_or(""), "<user>"},
                        {home_folder().filename().string(), "<user>"},
                        {host, "<machine>"},
                        {host.substr(0, host.find('.')), "<machine>"}});
}

// Only where it is not a part of a longer word. Letter case is ignored, as Windows ignores it.
void replace_word(std::string& text, const Replacement& what) {
  const auto same = [](unsigned char a, unsigned char b) { return std::tolower(a) == std::tolower(b); };
  const auto in_word = [&](size_t at) { return at < text.size() && std::isalnum(static_cast<uint8_t>(text[at])) != 0; };
  for (size_t at = 0; at + what.secret.size() <= text.size(); ++at) {
    if (!std::ranges::equal(std::string_view(text).substr(at, what.secret.size()), what.secret, same)) continue;
    if (in_word(at - 1) || in_word(at + what.secret.size())) continue;
    text.replace(at, what.secret.size(), what.name);
    at += what.name.size() - 1;
  }
}

}  // namespace

std::string redact(std::string text) {
  // From a root, a drive, a share or "../" to the last separator before a mark that ends a path; spaces do not. Then
  // the last name too, unless it has an extension. The lengths are bounded because matching recurses.
  static const std::regex kPath(R"re((^|[^\w>/\\*)\]])(?:-[IL])?(?:[A-Za-z]:[/\\]|\\\\|(?:~|\.{1,2})?/)[^\s/*=])re"
                                R"re([^\n:;,"<>]{0,400}[/\\](?:([\w+-]{1,99}\.[\w.]{1,99})|[^\s:;,"<>]{0,99}))re");
  static const std::regex kUuid("[0-9a-f]{8}(-?[0-9a-f]{4}){4}[0-9a-f]{8}", std::regex::icase);

  for (const Replacement& folder : known_folders()) replace_word(text, folder);
  text = std::regex_replace(text, kPath, "$1<folder>/$2");
  text = std::regex_replace(text, kUuid, "<uuid>");
  for (const Replacement& name : known_names()) replace_word(text, name);
  return text;
}

}  // namespace hone::doctor
