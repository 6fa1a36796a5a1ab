#include "base/entries.h"

#include "base/files.h"
#include "base/log.h"
#include "base/numbers.h"
#include "hone/error.h"

namespace hone {

std::optional<std::string> Entries::read(Digest key) const {
  constexpr size_t kLargest = 64 * kMiB;
  const std::string name = key.hex();
  try {
    const File file(folder_ / name);
    if (file.size() < name.size() || file.size() > kLargest) return std::nullopt;
    std::string contents = file.read(0, file.size());
    const std::string checksum = contents.substr(contents.size() - name.size());
    contents.resize(contents.size() - name.size());
    if (digest(contents, key).hex() != checksum) return std::nullopt;
    return contents;
  } catch (const Error&) {
    return std::nullopt;
  }
}

void Entries::write(Digest key, std::string_view contents) const {
  replace_file(folder_ / key.hex(), std::string(contents) + digest(contents, key).hex());
}

void Entries::try_write(Digest key, std::string_view contents) const try {
  write(key, contents);
} catch (const Error& error) {
  logger().debug("a cache entry was not stored: {}", error.what());
}

}  // namespace hone
