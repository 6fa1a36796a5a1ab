#include "doctor/archive.h"

#define ZLIB_CONST
#include <zlib.h>

#include <ctime>
#include <numeric>

#include "base/fail.h"
#include "base/numbers.h"

namespace hone::doctor {
namespace {

constexpr size_t kTarBlock = 512;

// POSIX's ustar header. Numbers are octal text.
std::string tar_header(const std::string& name, size_t size) {
  if (name.size() >= 100) fail("the name {} is too long for an archive", name);
  std::string header(kTarBlock, '\0');
  const auto put = [&](size_t at, const std::string& field) { header.replace(at, field.size(), field); };
  put(0, name);
  put(100, "0000644");  // the mode
  put(108, "0000000");  // the user
  put(116, "0000000");  // the group
  put(124, fmt::format("{:011o}", size));
  put(136, fmt::format("{:011o}", std::time(nullptr)));
  put(148, "        ");  // the checksum counts its own field as spaces
  put(156, "0");         // a regular file
  put(257, "ustar");
  put(263, "00");
  const auto add = [](unsigned sum, unsigned char byte) { return sum + byte; };
  put(148, fmt::format("{:06o}", std::accumulate(header.begin(), header.end(), 0U, add)) + '\0');
  return header;
}

std::string gzip(const std::string& bytes) {
  constexpr int kWithGzipHeader = 16;
  z_stream stream{};
  if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, MAX_WBITS + kWithGzipHeader, MAX_MEM_LEVEL,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  deflate(&stream, Z_FINISH);  // cannot fail, with room for deflateBound
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

}  // namespace

std::string tar_gz(const std::map<std::string, std::string>& files) {
  std::string tar;
  for (const auto& [name, contents] : files) {
    tar += tar_header(name, contents.size()) + contents;
    tar.resize(round_up(tar.size(), kTarBlock));
  }
  return gzip(tar.append(2 * kTarBlock, '\0'));
}

}  // namespace hone::doctor
