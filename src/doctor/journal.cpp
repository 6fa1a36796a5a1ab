#include "doctor/journal.h"

#include <algorithm>
#include <sstream>

#include "base/files.h"

namespace hone::doctor {
namespace {

constexpr const char* kConditionsFile = "conditions.json";
constexpr const char* kJournalFile = "journal.jsonl";

// Adds the stored conditions that are not known now. False if there are none, or one differs.
bool merge_conditions(const std::filesystem::path& file, Journal::Conditions& conditions) try {
  Journal::Conditions stored = Json::parse(read_file(file));
  for (const auto& [name, value] : conditions) {
    if (stored.emplace(name, value).first->second != value) return false;
  }
  conditions = std::move(stored);
  return true;
} catch (const std::exception&) {
  return false;
}

}  // namespace

Journal::Journal(std::filesystem::path folder, Conditions conditions) : folder_(std::move(folder)) {
  if (!merge_conditions(folder_ / kConditionsFile, conditions)) std::filesystem::remove_all(folder_);
  replace_file(folder_ / kConditionsFile, to_text(conditions));
  AppendFile(folder_ / kJournalFile).append("\n");  // ends a line that was cut short
  for (Outcome& outcome : parse_outcomes(read_file(folder_ / kJournalFile))) remember(std::move(outcome));
}

void Journal::record(Outcome outcome) {
  if (const std::optional<Outcome> earlier = find(outcome.subject); earlier && !earlier->ended() && !outcome.ended()) {
    outcome.result = Result::failed;
    outcome.detail += ", twice";
  }
  const std::scoped_lock lock(mutex_);
  AppendFile file(folder_ / kJournalFile);
  file.append(to_text(outcome));
  file.sync();
  remember(std::move(outcome));
}

void Journal::remember(Outcome outcome) {
  const auto earlier = std::ranges::find(outcomes_, outcome.subject, &Outcome::subject);
  (earlier != outcomes_.end() ? *earlier : outcomes_.emplace_back()) = std::move(outcome);
}

std::optional<Outcome> Journal::find(const Subject& subject) const {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find(outcomes_, subject, &Outcome::subject);
  return found != outcomes_.end() ? std::optional(*found) : std::nullopt;
}

std::vector<Outcome> Journal::outcomes() const {
  const std::scoped_lock lock(mutex_);
  return outcomes_;
}

std::vector<Outcome> parse_outcomes(const std::string& lines) {
  std::vector<Outcome> outcomes;
  std::istringstream stream(lines);
  for (std::string line; std::getline(stream, line);) {
    try {
      outcomes.push_back(Json::parse(line).get<Outcome>());
    } catch (const Json::exception&) {
      continue;
    }
  }
  return outcomes;
}

}  // namespace hone::doctor
