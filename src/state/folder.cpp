#include "state/folder.h"

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <fstream>
#include <system_error>
#include <type_traits>

#include "base/fail.h"
#include "base/files.h"
#include "base/folders.h"

namespace hone::state {
namespace {

namespace fs = std::filesystem;

static_assert(std::has_unique_object_representations_v<EntryHeader>,
              "a header's bytes are hashed, so it has no padding");

constexpr std::array<std::string_view, 4> kExtensions{".page", ".snapshot", ".window",
                                                      ".part"};  // by Kind, then unfinished

Digest checksum(const EntryHeader& header) {
  return digest(std::as_bytes(std::span(&header, 1)).first(offsetof(EntryHeader, checksum)));
}

// Fills `contents` too, unless it is empty.
std::optional<EntryHeader> read_entry(const fs::path& path, std::span<std::byte> contents = {}) try {
  const File file(path);
  EntryHeader header;
  file.read(0, std::as_writable_bytes(std::span(&header, 1)));
  if (header.checksum != checksum(header) || header.count < 1 || header.count > kPageTokens) return {};
  if (contents.empty()) return header;
  file.read(sizeof header, contents);
  return header.contents == digest(contents) ? std::optional(header) : std::nullopt;
} catch (const Error&) {
  return std::nullopt;
}

// Of every model, the unfinished ones too.
std::vector<fs::directory_entry> state_files() {
  std::vector<fs::directory_entry> files;
  std::error_code error;
  for (const auto& model : list_folder(state_folder())) {
    if (model.is_symlink(error)) continue;
    for (const auto& file : list_folder(model)) {
      if (std::ranges::count(kExtensions, file.path().extension().string()) > 0) files.push_back(file);
    }
  }
  return files;
}

std::optional<EntryId> parse_name(const fs::path& path) {
  const std::string stem = path.stem().string();
  const auto kind = std::ranges::find(kExtensions, path.extension().string()) - kExtensions.begin();
  if (stem.size() != 32 || kind >= std::ssize(kKinds)) return std::nullopt;
  EntryId id{.kind = static_cast<Kind>(kind)};
  std::from_chars(stem.data(), stem.data() + 16, id.key.high, 16);
  std::from_chars(stem.data() + 16, stem.data() + 32, id.key.low, 16);
  return id;
}

}  // namespace

fs::path state_folder() { return cache_folder() / "state"; }

size_t state_folder_bytes() { return shrink_state_folder(SIZE_MAX); }

size_t shrink_state_folder(size_t bytes) {
  struct Found {
    fs::file_time_type time;
    size_t bytes;
    std::string path;
  };
  std::vector<Found> files;
  size_t total = 0;
  std::error_code error;
  for (const auto& file : state_files()) {
    const size_t size = file.file_size(error);
    if (error) continue;
    files.push_back({file.last_write_time(error), size, file.path().string()});
    total += size;
  }
  std::ranges::sort(files, {}, &Found::time);
  for (const Found& file : files) {
    if (total <= bytes) break;
    fs::remove(file.path, error);
    if (!error) total -= file.bytes;
  }
  return total;
}

void remove_tagged_state(const Digest& tag) {
  for (const auto& file : state_files()) {
    if (const auto header = read_entry(file); !header || header->tag != tag) continue;
    std::error_code error;
    fs::remove(file, error);
    if (error) fail("cannot remove {}: {}", file.path().string(), error.message());
  }
}

Folder::Folder(const Digest& identity) : path_(state_folder() / identity.hex()) {}

std::vector<EntryId> Folder::list() const {
  std::vector<EntryId> ids;
  std::error_code error;
  for (const auto& file : list_folder(path_)) {
    if (const auto id = parse_name(file); id && file.is_regular_file(error)) ids.push_back(*id);
  }
  return ids;
}

std::vector<EntryHeader> Folder::headers() const {
  std::vector<EntryHeader> headers;
  for (const EntryId& id : list()) {
    if (const auto header = read(id, {})) headers.push_back(*header);
  }
  return headers;
}

// Nothing is synced: a file that a power cut leaves incomplete fails its digests.
void Folder::write(EntryHeader header, std::span<const std::byte> contents) const {
  header.contents = digest(contents);
  header.checksum = checksum(header);
  fs::create_directories(path_);
  fs::permissions(path_.parent_path(), fs::perms::owner_all);

  const fs::path unfinished = unique_name(path_ / "entry", kExtensions.back());
  try {
    std::ofstream file(unfinished, std::ios::binary);
    file.write(reinterpret_cast<const char*>(&header), sizeof header);
    file.write(reinterpret_cast<const char*>(contents.data()), std::ssize(contents));
    file.close();
    if (!file) fail("cannot write to {}: {}", path_.string(), std::generic_category().message(errno));
    fs::permissions(unfinished, fs::perms::owner_read | fs::perms::owner_write);
    // The system's own stamps are too coarse to keep the order of writes, which is the order of removal.
    fs::last_write_time(unfinished, fs::file_time_type::clock::now());
    fs::rename(unfinished, path(header.id()));
  } catch (...) {
    std::error_code ignored;
    fs::remove(unfinished, ignored);
    throw;
  }
}

std::optional<EntryHeader> Folder::read(const EntryId& id, std::span<std::byte> contents) const {
  const std::optional<EntryHeader> header = read_entry(path(id), contents);
  return header && header->id() == id ? header : std::nullopt;
}

bool Folder::touch(const EntryId& id) const {
  std::error_code error;
  fs::last_write_time(path(id), fs::file_time_type::clock::now(), error);
  return error != std::errc::no_such_file_or_directory;
}

size_t Folder::remove(const EntryId& id) const {
  std::error_code error;
  const size_t bytes = fs::file_size(path(id), error);
  return !error && fs::remove(path(id), error) ? bytes : 0;
}

fs::path Folder::path(const EntryId& id) const {
  return path_ / fmt::format("{:016x}{:016x}{}", id.key.high, id.key.low, kExtensions[static_cast<size_t>(id.kind)]);
}

}  // namespace hone::state
