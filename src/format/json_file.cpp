#include "format/json_file.h"

#include "base/memory.h"
#include "format/json_nesting.h"
#include "format/shard.h"

namespace hone {
namespace {

// Checked before parsing, since each open bracket costs the parser fifty times its size.
bool too_deep(std::string_view text) {
  JsonNesting nesting;
  return std::ranges::any_of(text, [&](char byte) { return nesting.read(byte) > kMaxJsonDepth; });
}

void check_size(uint64_t bytes, std::string_view source) {
  if (bytes > kMaxJsonBytes) fail("{} is past the limit of {} of JSON", source, format_bytes(kMaxJsonBytes));
}

// Python writes an infinite number as a bare word, as in Mamba's configurations. It becomes a null.
std::string without_infinities(std::string text) {
  bool quoted = false;
  for (size_t i = 0; i < text.size(); i += text[i] == '\\' ? 2 : 1) {
    quoted = quoted != (text[i] == '"');
    if (!quoted && text[i] == 'I' && text.compare(i, 8, "Infinity") == 0) text.replace(i, 8, "null    ");
  }
  return text;
}

}  // namespace

nlohmann::json parse_json(std::string_view text, std::string_view source) {
  check_size(text.size(), source);
  if (too_deep(text)) fail("{} is nested past the limit of {} levels", source, kMaxJsonDepth);
  try {
    return nlohmann::json::parse(text);
  } catch (const nlohmann::json::parse_error& error) {
    const std::string_view before = text.substr(0, error.byte - 1);
    fail("{} is not valid JSON (line {}, at {}); correct it or download it again", source,
         std::ranges::count(before, '\n') + 1,
         before.size() < text.size() ? quote(text.substr(before.size(), 16)) : "its end");
  } catch (const nlohmann::json::out_of_range&) {
    fail("{} holds a number that is too large; correct it or download it again", source);
  }
}

nlohmann::json read_json_object(const std::filesystem::path& path) {
  const File file(path);
  refuse_stand_in(file);
  check_size(file.size(), path.string());
  nlohmann::json object = parse_json(without_infinities(file.read(0, file.size())), path.string());
  if (!object.is_object()) fail_corrupt(file, "it is not a JSON object");
  return object;
}

}  // namespace hone
