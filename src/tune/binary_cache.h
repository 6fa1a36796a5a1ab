#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "base/entries.h"
#include "base/folders.h"
#include "base/thread_pool.h"

namespace hone {

enum class Trust : uint8_t {
  none,
  checked,
  broken,  // it did not compile, failed its check, or did not come back from it
};

// A compiled kernel. `Module` is its loaded form on some device.
template <class Module>
struct BinaryOf {
  Digest key;
  Trust trust{};
  std::string image;  // the compiler's output, until it is both loaded and stored
  std::unique_ptr<Module> module;
  std::string error;  // of the compiler or the driver, if either refused it
  std::string log;    // of the compiler
};

// Gives compiled kernels for any device: from memory, from the disk, or from the compiler. Only a binary that has
// passed its check is stored.
template <class Module>
class BinaryCache {
 public:
  using Binary = BinaryOf<Module>;

  // `identity` changes with everything but a kernel's own text that could change its binary.
  explicit BinaryCache(Digest identity, const std::filesystem::path& folder = cache_folder() / "kernels")
      : stored_(folder), identity_(identity) {}

  // One binary for each text. `make(i, binary)` is called, in parallel, for each that is neither in memory nor stored
  // as broken. It loads the binary's image, after compiling text i if the trust is `none`.
  template <class Make>
  std::vector<std::shared_ptr<Binary>> load(std::span<const std::string> texts, ThreadPool& pool, const Make& make) {
    std::vector<std::shared_ptr<Binary>> binaries;
    std::vector<size_t> missing;
    for (const std::string& text : texts) {
      const Digest key = digest(text, identity_);
      std::shared_ptr<Binary>& binary = binaries.emplace_back(loaded_[key].lock());
      if (binary) continue;
      loaded_[key] = binary = std::make_shared<Binary>(key);
      missing.push_back(binaries.size() - 1);
    }

    std::atomic<bool> failed = false;  // then the rest would fail too, and as slowly
    pool.run(static_cast<int>(missing.size()), [&](int task) {
      Binary& binary = *binaries[missing[task]];
      if (std::optional<std::string> image = stored_.read(binary.key)) {
        binary.trust = image->empty() ? Trust::broken : Trust::checked;
        binary.image = std::move(*image);
      }
      try {
        if (!failed && binary.trust != Trust::broken) make(missing[task], binary);
      } catch (...) {
        failed = true;
        throw;
      }
      if (binary.trust != Trust::none) std::string().swap(binary.image);
    });
    return binaries;
  }

  // It has passed its check.
  void trust(Binary& binary) const {
    if (std::exchange(binary.trust, Trust::checked) == Trust::none)
      stored_.try_write(binary.key, std::exchange(binary.image, {}));
  }

  // Stores it as broken, until it is trusted: a check that hangs may take the process with it.
  void suspect(const Binary& binary) const { stored_.try_write(binary.key, ""); }

  [[nodiscard]] Digest identity() const { return identity_; }

 private:
  Entries stored_;
  Digest identity_;
  std::map<Digest, std::weak_ptr<Binary>> loaded_;
};

}  // namespace hone
