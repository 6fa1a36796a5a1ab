#include "cli/arguments.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include "text/characters.h"

namespace hone {

std::vector<std::string> Arguments::Argument::spellings() const { return split(names, ','); }

std::string Arguments::Argument::key() const { return std::string(trim_start(spellings().back(), "-")); }

std::vector<Given> layered(std::vector<Given> below, const std::vector<Given>& above) {
  std::erase_if(below, [&](const Given& given) { return std::ranges::count(above, given.key, &Given::key) > 0; });
  below.insert(below.end(), above.begin(), above.end());
  return below;
}

const Arguments::Argument* Arguments::find(std::string_view key) const {
  const auto found = std::ranges::find_if(all_, [&](const Argument& argument) {
    return argument.names == key || std::ranges::count(argument.spellings(), fmt::format("--{}", key)) > 0;
  });
  return found == all_.end() ? nullptr : &*found;
}

void Arguments::show(std::string_view key) { all_[find(key) - all_.data()].hidden = false; }

void Arguments::apply(const Given& given) const try {
  if (const Argument* argument = find(given.key)) argument->take(given.value);
} catch (const Error& error) {
  constexpr size_t kShown = 200;
  fail("{} '{}': {}", given.origin, contains(given.key, "api-key") ? "..." : given.value.substr(0, kShown),
       error.what());
}

Arguments::Argument& Arguments::value(std::string names, std::string placeholder, std::string help,
                                      std::function<void(const std::string&)> take) {
  all_.push_back({std::move(names), std::move(placeholder), std::move(help), Argument::Count::one, std::move(take),
                  false, scope, hidden});
  return all_.back();
}

Arguments::Argument& Arguments::flag(std::string names, bool& target, std::string help) {
  return flag(std::move(names), std::move(help), [&target] { target = true; });
}

Arguments::Argument& Arguments::flag(std::string names, std::string help, std::function<void()> set) {
  // Only a setting can say false.
  Argument& added = value(std::move(names), "", std::move(help), [set = std::move(set)](const std::string& text) {
    const std::optional<bool> on = text.empty() ? true : parse_switch(text);
    if (!on) fail("expected true or false");
    if (*on) set();
  });
  added.values = Argument::Count::none;
  return added;
}

Arguments::Argument& Arguments::text(std::string names, std::string placeholder, std::string& target,
                                     std::string help) {
  return value(std::move(names), std::move(placeholder), std::move(help),
               [&target](const std::string& text) { target = text; });
}

Arguments::Argument& Arguments::texts(std::string names, std::string placeholder, std::vector<std::string>& target,
                                      std::string help) {
  Argument& added = value(std::move(names), std::move(placeholder), std::move(help),
                          [&target](const std::string& text) { target.push_back(text); });
  added.values = Argument::Count::many;
  return added;
}

Arguments::Argument& Arguments::word(std::string names, std::vector<std::string> words, std::string help,
                                     std::function<void(size_t)> take) {
  std::string placeholder = fmt::format("{}", fmt::join(words, "|"));
  return value(std::move(names), std::move(placeholder), std::move(help),
               [words = std::move(words), take = std::move(take)](std::string_view text) {
                 auto found = std::ranges::find(words, lower_without_spaces(text));
                 if (const std::optional<bool> on = parse_switch(text); on && found == words.end()) {
                   found = std::ranges::find(words, *on ? "on" : "off");
                   if (*on && found == words.end() && std::ranges::count(words, "off") > 0)
                     found = std::ranges::find(words, "auto");
                 }
                 if (found == words.end()) fail("expected one of {}", fmt::join(words, ", "));
                 take(static_cast<size_t>(found - words.begin()));
               });
}

}  // namespace hone
