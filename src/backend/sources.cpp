#include "backend/sources.h"

#include <map>
#include <set>
#include <utility>

#include "base/fail.h"

namespace hone {
namespace {

const std::map<std::string_view, std::string_view>& sources() {
  static const std::map<std::string_view, std::string_view> files = {
#include "embedded_sources.inc"
  };
  return files;
}

void expand(std::string_view folder, std::string_view name, std::string_view text, std::set<std::string_view>& seen,
            std::string& out) {
  constexpr std::string_view kInclude = "#include \"";
  out += fmt::format("#line 1 \"{}\"\n", name);
  std::set<std::string_view> outside;
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), line.size() + 1));
    // A chain's links each include the sources anew.
    if (line.starts_with("namespace link")) outside = seen;
    if (line == "}  // namespace" && !outside.empty()) seen = std::exchange(outside, {});
    if (line.starts_with(kInclude)) {
      const std::string_view file = line.substr(kInclude.size(), line.size() - kInclude.size() - 1);
      if (seen.insert(file).second) expand(folder, file, sources().at(fmt::format("{}/{}", folder, file)), seen, out);
      out += fmt::format("#line {} \"{}\"", number + 1, name);
    } else if (line != "#pragma once") {
      out += line;
    }
    out += '\n';
  }
}

}  // namespace

std::string expand_includes(std::string_view text, std::string_view folder) {
  std::set<std::string_view> seen;
  std::string out;
  expand(folder, "instance", text, seen, out);
  return out;
}

Digest sources_digest(std::string_view folder) {
  Digest all = digest(HONE_VERSION);
  for (const auto& [name, text] : sources()) {
    if (name.starts_with(folder)) all = digest(text, all);
  }
  return all;
}

}  // namespace hone
