#include "base/base64.h"

#include <array>
#include <cstdint>

namespace hone {
namespace {

constexpr std::string_view kBase64 = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
constexpr uint8_t kSkipped = 64;
constexpr uint8_t kForeign = 65;

constexpr auto kSextets = [] {
  std::array<uint8_t, 256> sextets{};
  sextets.fill(kForeign);
  for (uint8_t value = 0; const char digit : kBase64) sextets[digit] = value++;
  sextets['-'] = sextets['+'];
  sextets['_'] = sextets['/'];
  for (const char skipped : std::string_view("= \t\r\n")) sextets[skipped] = kSkipped;
  return sextets;
}();

}  // namespace

std::string to_base64(std::string_view bytes) {
  std::string text;
  uint32_t held = 0;
  int bits = 0;
  for (const char byte : bytes) {
    held = held << 8 | static_cast<uint8_t>(byte);
    for (bits += 8; bits >= 6;) text += kBase64[held >> (bits -= 6) & 63];
  }
  if (bits > 0) text += kBase64[held << (6 - bits) & 63];
  return text.append(-text.size() % 4, '=');
}

std::optional<std::string> from_base64(std::string_view text) {
  std::string bytes;
  bytes.reserve(text.size() / 4 * 3 + 2);
  uint32_t held = 0;
  int bits = 0;
  for (const char digit : text) {
    const uint8_t sextet = kSextets[static_cast<uint8_t>(digit)];
    if (sextet == kForeign) return std::nullopt;
    if (sextet == kSkipped) continue;
    held = held << 6 | sextet;
    if ((bits += 6) >= 8) bytes += static_cast<char>(held >> (bits -= 8));
  }
  return bytes;
}

}  // namespace hone
