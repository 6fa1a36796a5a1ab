#pragma once

#include <array>
#include <compare>
#include <cstddef>
#include <filesystem>
#include <span>
#include <vector>

#include "state/prefix_tree.h"

namespace hone::state {

struct EntryId {
  Digest key;
  Kind kind = Kind::kv_page;

  auto operator<=>(const EntryId&) const = default;
};

// The head of an entry's file: enough to put it back into the tree. The page or snapshot follows.
struct EntryHeader {
  Digest key;
  Digest parent;
  Digest tag;
  Kind kind = Kind::kv_page;
  SnapshotInfo info;
  int32_t prompt_tokens = 0;
  int32_t count = 0;
  std::array<Token, kPageTokens> tokens{};
  Digest contents;
  Digest checksum;  // of all the above

  [[nodiscard]] EntryId id() const { return {key, kind}; }
};

// Where all models' state is kept.
std::filesystem::path state_folder();
// The bytes of state there.
size_t state_folder_bytes();
// Removes the oldest entries until no more than `bytes` remain, and returns how many do. Safe while engines run.
size_t shrink_state_folder(size_t bytes);
// Removes every model's entries that have this tag, or throws. Safe while engines run.
void remove_tagged_state(const Digest& tag);

// One model's entries, a file each. Other processes may add and remove files at any moment.
class Folder {
 public:
  explicit Folder(const Digest& identity);

  [[nodiscard]] std::vector<EntryId> list() const;
  [[nodiscard]] std::vector<EntryHeader> headers() const;  // those that are intact
  // Throws if the disk refuses.
  void write(EntryHeader header, std::span<const std::byte> contents) const;
  // Gives nothing unless the entry is there and intact.
  [[nodiscard]] std::optional<EntryHeader> read(const EntryId& id, std::span<std::byte> contents) const;
  // Makes an entry the newest. False if it is not there.
  [[nodiscard]] bool touch(const EntryId& id) const;
  // Returns the bytes freed.
  size_t remove(const EntryId& id) const;

 private:
  [[nodiscard]] std::filesystem::path path(const EntryId& id) const;

  std::filesystem::path path_;
};

}  // namespace hone::state
