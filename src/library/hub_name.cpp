#include "library/hub_name.h"

#include <initializer_list>

#include "format/names.h"
#include "text/characters.h"

namespace hone {
namespace {

// The hub's rule for either half of a repository's name.
bool is_valid_part(std::string_view part) {
  return !part.empty() && part.size() <= 96 && part.front() != '.' && part.front() != '-' &&
         lower_case(part).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") == std::string::npos &&
         part.find("--") == std::string_view::npos && part.find("..") == std::string_view::npos;
}

// Removes whichever of these the text starts with, in any letter case.
bool skip_prefix(std::string_view& text, std::initializer_list<std::string_view> prefixes) {
  for (const std::string_view prefix : prefixes) {
    if (lower_case(text.substr(0, prefix.size())) != prefix) continue;
    text.remove_prefix(prefix.size());
    return true;
  }
  return false;
}

// Removes and returns all before the first of `ends`.
std::string_view take_until(std::string_view& text, std::string_view ends) {
  const std::string_view taken = text.substr(0, text.find_first_of(ends));
  text.remove_prefix(taken.size());
  return taken;
}

// REVISION[/PATH]. A revision's own slashes are percent-encoded, except in a pull request's.
std::string take_revision(std::string_view& text) {
  std::string revision = skip_prefix(text, {"refs/pr/"}) ? "refs/pr/" : "";
  revision += percent_decoded(take_until(text, "/"));
  skip_prefix(text, {"/"});
  return revision;
}

// What follows org/repo in a page's address. False if that is no file's or folder's page.
bool read_page(std::string_view rest, HubName& name) {
  std::string_view path = take_until(rest, "?#");
  if (skip_prefix(path, {"/blob/", "/resolve/", "/raw/", "/tree/"})) {
    name.revision = take_revision(path);
    name.path = percent_decoded(path);
  } else if (!path.empty() && path != "/") {
    return false;
  }
  // The repository's page, with one of its GGUF files open.
  if (skip_prefix(rest, {"?show_file_info="})) name.path = percent_decoded(take_until(rest, "&#"));
  return true;
}

// What follows org/repo after hf://.
void read_uri(std::string_view rest, HubName& name) {
  if (skip_prefix(rest, {"@"})) name.revision = take_revision(rest);
  skip_prefix(rest, {"/"});
  name.path = rest;
}

}  // namespace

std::optional<HubName> HubName::parse(std::string_view text) {
  const bool is_uri = skip_prefix(text, {"hf://models/", "hf://"});
  const bool has_scheme = skip_prefix(text, {"https://", "http://"});
  const bool is_page = skip_prefix(text, {"huggingface.co/", "www.huggingface.co/", "hf.co/"});
  if ((has_scheme && !is_page) || skip_prefix(text, {"datasets/", "spaces/"})) return std::nullopt;

  const std::string_view owner = take_until(text, "/");
  skip_prefix(text, {"/"});
  const std::string_view model = take_until(text, "/:@?#");
  if (!is_valid_part(owner) || !is_valid_part(model)) return std::nullopt;

  HubName name{.repository = std::string(owner).append("/").append(model)};
  if (skip_prefix(text, {":", "/:"})) {
    name.quant = text == "latest" ? "" : text;
  } else if (is_uri) {
    read_uri(text, name);
  } else if (is_page ? !read_page(text, name) : !text.empty() && text != "/") {
    return std::nullopt;
  }
  if (name.path.ends_with('/')) name.path.pop_back();
  const bool safe = stays_inside(name.revision) && (name.path.empty() || stays_inside(name.path));
  return safe ? std::optional(name) : std::nullopt;
}

}  // namespace hone
