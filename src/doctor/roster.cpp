#include "doctor/roster.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "doctor/redact.h"
#include "place/cards.h"

namespace hone::doctor {
namespace {

constexpr double kListingPatience = 30;  // seconds; a driver may have to wake its cards

std::vector<Outcome> run_listings(const DeviceChoice& choice, Supervisor supervisor, double seconds) {
  std::vector<Outcome> listings;
  const auto add = [&](std::string_view name) { listings.push_back({.subject = {std::string(name), Step::devices}}); };
  for (const gpu::Api api : place::kApis) {
    if (choice.automatic || std::ranges::count(choice.gpus, api, &DeviceChoice::Gpu::api) > 0) add(word_for(api));
  }
  if (choice.automatic || choice.names_cpu) add("cpu");
  at_once(listings.size(), [&](size_t i) {
    Supervisor own = supervisor;
    own.record = [&](const Outcome& outcome) { listings[i] = outcome; };
    own.run({{listings[i].subject.device, Step::devices, {""}}, seconds, kListingPatience});
  });
  return listings;
}

// Nothing unless the choice takes this card. A software device is taken if it is named or there is no other.
std::optional<DeviceChoice::Gpu> find_wanted(const DeviceChoice& choice, const Json& card, bool has_hardware) {
  const DeviceChoice::Gpu own = parse_devices(card["device"].get<std::string>()).gpus[0];
  const bool by_default = !card["software"] || !has_hardware;
  if (choice.automatic && by_default) return own;
  for (const DeviceChoice::Gpu& wanted : choice.gpus) {
    if (wanted.api == own.api && (wanted.index ? wanted.index == own.index : by_default)) return wanted;
  }
  return std::nullopt;
}

void add_cards(Roster& roster, const DeviceChoice& choice, const std::vector<Json>& cards) {
  std::set<std::string> seen;
  for (Json card : cards) {
    const std::string api = card["api"];
    const bool has_hardware = std::ranges::any_of(
        cards, [&](const Json& other) { return !other["software"] && (choice.automatic || other["api"] == api); });
    const std::optional<DeviceChoice::Gpu> wanted = find_wanted(choice, card, has_hardware);
    if (!wanted) continue;
    // Metal and MoltenVK share no UUID. A second card of one kind tells little more, too.
    const bool twin = seen.contains(card["uuid"].get<std::string>()) || seen.contains(card["name"].get<std::string>());
    for (const char* key : {"uuid", "name"}) seen.insert(card[key].get<std::string>());
    roster.devices.push_back({.label = card["device"],
                              .software = card["software"],
                              .twin = twin,
                              .free_bytes = card["available_bytes"],
                              .most_bytes = wanted->bytes.value_or(SIZE_MAX),
                              .features = card["features"]});
    card.erase("uuid");
    for (const char* key : {"name", "driver"}) card[key] = redact(card[key]);
    roster.descriptions.push_back(std::move(card));
  }
}

void require_named(Outcome& listing, const DeviceChoice& choice, size_t cards) {
  if (listing.result == Result::absent && !choice.automatic) listing.result = Result::failed;
  for (const DeviceChoice::Gpu& wanted : choice.gpus) {
    if (listing.result != Result::ok || word_for(wanted.api) != listing.subject.device) continue;
    if (std::cmp_less(wanted.index.value_or(0), cards)) continue;
    listing.result = Result::failed;
    listing.detail = fmt::format("there is no {}:{}, only {}", listing.subject.device, *wanted.index, listing.detail);
  }
}

}  // namespace

Roster list_roster(const DeviceChoice& choice, Supervisor supervisor, double seconds) {
  Roster roster{.listings = run_listings(choice, std::move(supervisor), seconds)};
  std::vector<Json> cards;
  std::optional<TestedDevice> cpu;
  for (Outcome& listing : roster.listings) {
    const std::string& name = listing.subject.device;
    const Json figures = std::exchange(listing.figures, Json::object());
    // A driver that has just crashed may not list its cards, and their outcomes should not go with them.
    if (listing.result == Result::ok || listing.result == Result::absent) {
      roster.conditions[name] = figures.value("fingerprint", "none");
    }
    const Json own = figures.value("devices", Json::array());
    for (const Json& card : own) cards.emplace_back(card)["api"] = name;
    if (name == "cpu") cpu = {name, listing.result == Result::ok ? "" : listing.detail};
    require_named(listing, choice, own.size());
  }
  add_cards(roster, choice, cards);
  if (cpu) roster.devices.push_back(*cpu);
  // The CPU comes after hardware, and before software.
  std::ranges::stable_partition(roster.devices, std::not_fn(&TestedDevice::software));

  const auto usable = [](const TestedDevice& device) { return device.problem.empty(); };
  if (cpu && std::ranges::none_of(roster.devices, usable) && roster.listings.back().result == Result::absent) {
    roster.listings.back().result = Result::failed;  // nothing at all can run here
  }
  return roster;
}

}  // namespace hone::doctor
