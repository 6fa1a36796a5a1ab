#include "place/choice.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <ranges>

#include "base/fail.h"
#include "base/typed.h"

namespace hone {
namespace {

constexpr std::array<std::string_view, 3> kApiWords{"cuda", "vulkan", "metal"};
constexpr size_t kMostGpus = 16;

// Cuts off what follows `mark`.
std::optional<std::string_view> take_suffix(std::string_view& text, char mark) {
  const size_t at = text.find(mark);
  if (at == std::string_view::npos) return std::nullopt;
  const std::string_view suffix = text.substr(at + 1);
  text = text.substr(0, at);
  return suffix;
}

DeviceChoice::Gpu parse_gpu(std::string_view text) {
  const auto size = take_suffix(text, '=');
  const auto number = take_suffix(text, ':');
  const auto api = static_cast<size_t>(std::ranges::find(kApiWords, text) - kApiWords.begin());
  if (api == kApiWords.size()) {
    fail("expected auto, cpu, cuda, vulkan or metal, or particular devices, such as cuda:0,cuda:1 or vulkan:0=2GiB");
  }
  DeviceChoice::Gpu gpu{static_cast<gpu::Api>(api)};
  if (size) gpu.bytes = parse_bytes(*size);
  if (number) {
    const char* last = number->data() + number->size();
    const auto [end, error] = std::from_chars(number->data(), last, gpu.index.emplace());
    if (error != std::errc() || end != last || *gpu.index < 0) {
      fail("expected a device's number after {}:, as `hone hardware` lists it", text);
    }
  }
  return gpu;
}

}  // namespace

DeviceChoice parse_devices(std::string_view text) {
  const std::string plain = lower_without_spaces(text);
  if (plain.empty() || plain == "auto") return {.automatic = true};
  DeviceChoice choice;
  for (const auto item : std::views::split(plain, ',')) {
    const std::string_view word(item.begin(), item.end());
    choice.names_cpu |= word == "cpu";
    if (word == "cpu") continue;  // which always takes what the others cannot hold
    if (choice.gpus.size() == kMostGpus) fail("expected at most {} devices", kMostGpus);
    choice.gpus.push_back(parse_gpu(word));
  }
  return choice;
}

std::string_view word_for(gpu::Api api) { return kApiWords[static_cast<size_t>(api)]; }

}  // namespace hone
