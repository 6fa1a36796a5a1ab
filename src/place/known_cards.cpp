#include "place/known_cards.h"

#include <fmt/ranges.h>

#include <cmath>

#include "base/fail.h"
#include "base/numbers.h"
#include "base/typed.h"

namespace hone::place {
namespace {

// Eight cores, and two channels of DDR5-5600 at nine tenths of their peak.
constexpr Limits kDesktop{80e9, 2e12, 5e11};

size_t gib(double count) { return static_cast<size_t>(count * kGiB); }

struct Chip {
  int units;
  double ghz;  // its boost clock
  double memory_gib;
  double gb_per_s;
  double bus_gb_per_s;  // about four fifths of its link's
};

// `macs` are a multiprocessor's in a cycle, by Unit. Halves are summed in floats.
KnownCard card(gpu::Properties device, const Chip& chip, std::array<double, gpu::kUnits> macs) {
  device.identity = device.uuid = device.name;
  device.memory = gib(chip.memory_gib);
  device.units = chip.units;
  device.lanes = 32;
  device.most_threads = 1024;
  for (double& rate : macs) rate *= chip.units * chip.ghz * 1e9;
  return {
      device, {chip.gb_per_s * 1e9, macs, chip.bus_gb_per_s * 1e9, kDesktop}, device.unified ? device.memory : gib(26)};
}

KnownCard nvidia(std::string name, const Chip& chip, int architecture) {
  const bool hopper = architecture == 90;
  return card({.api = gpu::Api::cuda,
               .name = std::move(name),
               .shared_bytes = (hopper ? 227 : 99) << 10,
               .tile = 16,
               .quick_halves = hopper,
               .submission_flops = INFINITY,
               .features = {.overlap = architecture >= 90, .byte_dot = false, .halves = false}},
              chip, {hopper ? 4096.0 : 1024.0, hopper ? 2048.0 : 256.0, 256, 128});
}

KnownCard amd(std::string name, const Chip& chip) {
  return card({.api = gpu::Api::vulkan,
               .name = std::move(name),
               .shared_bytes = 64 << 10,
               .tile = 16,
               .features = {.overlap = false, .chains = false}},
              chip, {256, 256, 256, 64});
}

// Metal's working set is three quarters of the memory, and its matrices run at the rate of floats.
KnownCard apple(std::string name, Chip chip) {
  chip.memory_gib *= 0.75;
  chip.bus_gb_per_s = chip.gb_per_s;
  return card({.api = gpu::Api::metal,
               .name = std::move(name),
               .unified = true,
               .shared_bytes = 32 << 10,
               .tile = 8,
               .features = {.overlap = false,
                            .recordings = false,
                            .byte_dot = false,
                            .halves = false,
                            .chains = false,
                            .handovers = false}},
              chip, {128, 128, 32, 128});
}

std::string plain_name(std::string_view name) {
  std::string plain = lower_without_spaces(name);
  std::erase_if(plain, [](char c) { return c == '-' || c == '_'; });
  return plain;
}

}  // namespace

std::span<const KnownCard> known_cards() {
  static const std::vector<KnownCard> cards{nvidia("RTX 3060", {28, 1.78, 12, 360, 25}, 86),
                                            nvidia("RTX 3090", {82, 1.70, 24, 936, 25}, 86),
                                            nvidia("RTX 4060", {24, 2.46, 8, 272, 12.5}, 89),
                                            nvidia("RTX 4070", {46, 2.48, 12, 504, 25}, 89),
                                            nvidia("RTX 4090", {128, 2.52, 24, 1008, 25}, 89),
                                            nvidia("RTX 5070", {48, 2.51, 12, 672, 50}, 120),
                                            nvidia("RTX 5090", {170, 2.41, 32, 1792, 50}, 120),
                                            nvidia("H100", {132, 1.83, 80, 3350, 50}, 90),
                                            amd("RX 7800 XT", {60, 2.43, 16, 624, 25}),
                                            amd("RX 7900 XTX", {96, 2.50, 24, 960, 25}),
                                            apple("M4 Pro", {20, 1.58, 48, 273}),
                                            apple("M4 Max", {40, 1.58, 64, 546})};
  return cards;
}

const KnownCard& known_card(std::string_view name) {
  std::vector<std::string_view> names;
  for (const KnownCard& known : known_cards()) {
    if (plain_name(names.emplace_back(known.properties.name)) == plain_name(name)) return known;
  }
  fail("there are no figures for the card {:?}; choose one of {}", name, fmt::join(names, ", "));
}

}  // namespace hone::place
