#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <list>
#include <mutex>

#include "base/hash.h"
#include "base/thread.h"
#include "engine/vision/sequence_images.h"
#include "engine/vision/tower_runner.h"
#include "engine/weight_files.h"

namespace hone {

// An image that is known to decode.
struct PromptImage {
  std::shared_ptr<const std::string> file;
  Digest key;  // of all that its rows depend on
  Tiling tiling;
};

// Encodes images on a thread of its own, so that replies go on meanwhile. It loads the tower when the first one comes,
// and remembers the latest. Safe from any thread.
class ImageEncoder {
 public:
  // An image's rows, once they are ready. The work is dropped if nobody holds this.
  class Encoding {
   public:
    // Null until then. Throws if it failed.
    [[nodiscard]] const float* rows() const;

   private:
    friend class ImageEncoder;

    std::atomic<bool> done_ = false;
    std::vector<float> rows_;
    std::exception_ptr error_;
    std::vector<std::function<void()>> waiting_;
  };

  // `room` is the most memory that it may take.
  ImageEncoder(Vision vision, EngineOptions options, size_t room);
  ~ImageEncoder();

  // Decodes it, unless it has been seen before. Throws InvalidRequest.
  std::shared_ptr<const PromptImage> admit(const Image& image);
  // Calls `wake` when the rows are ready, unless they are already.
  std::shared_ptr<const Encoding> encode(const PromptImage& image, std::function<void()> wake);
  // `starts` has the position of each tile of each image. `whole` is Graph::needs_whole_images.
  SequenceImages place(std::span<const std::shared_ptr<const PromptImage>> images, std::span<const int> starts,
                       bool whole);

  [[nodiscard]] const VisionTower& tower() const { return vision_.tower; }
  [[nodiscard]] int row_width() const { return tower().projector.nodes().back().width; }
  // The memory that it has needed so far.
  [[nodiscard]] size_t bytes() const { return bytes_; }
  [[nodiscard]] uint64_t encoded() const { return encoded_; }

 private:
  void work();
  std::vector<float> compute(const PromptImage& image, const std::function<bool()>& wanted);
  void remember(const std::shared_ptr<Encoding>& encoding);

  const Vision vision_;
  const EngineOptions options_;
  const size_t room_;
  std::atomic<size_t> bytes_ = 0;
  std::atomic<uint64_t> encoded_ = 0;

  std::mutex decoding_;  // a large image takes much memory, so they take turns. It guards the next three
  std::optional<WeightFiles> files_;
  Digest identity_;
  std::map<Digest, Size> sizes_;  // by the digest of the file

  std::mutex mutex_;
  std::condition_variable queued_;
  std::deque<std::pair<PromptImage, std::weak_ptr<Encoding>>> queue_;
  std::map<Digest, std::weak_ptr<Encoding>> encodings_;
  std::list<std::shared_ptr<Encoding>> recent_;  // latest first
  bool stopping_ = false;

  std::optional<TowerRunner> runner_;  // the thread's
  std::optional<Thread> thread_;
};

}  // namespace hone
