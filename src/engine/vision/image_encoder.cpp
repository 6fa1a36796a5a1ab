#include "engine/vision/image_encoder.h"

#include "base/fail.h"
#include "base/log.h"
#include "base/memory.h"
#include "graph/digest.h"
#include "plan/cost.h"

namespace hone {
namespace {

constexpr size_t kRememberedRowBytes = 128 * kMiB;  // some eight screenshots of the largest models
constexpr size_t kRememberedSizes = 1 << 14;

Digest identity_of(const VisionTower& tower, Digest weights) {
  const std::array colours{tower.mean, tower.deviation};
  return digest(tower.trunk, digest(tower.projector, digest(std::as_bytes(std::span(colours)), weights)));
}

}  // namespace

const float* ImageEncoder::Encoding::rows() const {
  if (!done_) return nullptr;
  if (error_) std::rethrow_exception(error_);
  return rows_.data();
}

ImageEncoder::ImageEncoder(Vision vision, EngineOptions options, size_t room)
    : vision_(std::move(vision)), options_(std::move(options)), room_(room) {}

ImageEncoder::~ImageEncoder() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  queued_.notify_one();
}

std::shared_ptr<const PromptImage> ImageEncoder::admit(const Image& image) {
  const Digest contents = digest(*image.file);
  const std::lock_guard turn(decoding_);
  if (sizes_.size() == kRememberedSizes) sizes_.clear();
  if (!sizes_.contains(contents)) {
    const Size size = Picture::decode(*image.file).size;
    sizes_[contents] = size;
  }
  if (!files_) files_.emplace(vision_.files);
  if (identity_ == Digest()) identity_ = identity_of(tower(), files_->digest());
  files_->verify();
  Tiling tiling = tower().tiling(sizes_.at(contents));
  const Digest key = digest(std::as_bytes(std::span(tiling.resizes)), digest(contents.hex(), identity_));
  return std::make_shared<PromptImage>(image.file, key, std::move(tiling));
}

std::shared_ptr<const ImageEncoder::Encoding> ImageEncoder::encode(const PromptImage& image,
                                                                   std::function<void()> wake) {
  const std::lock_guard lock(mutex_);
  std::erase_if(encodings_, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<Encoding> encoding = encodings_[image.key].lock();
  if (!encoding) {
    encodings_[image.key] = encoding = std::make_shared<Encoding>();
    queue_.emplace_back(image, encoding);
    if (!thread_) thread_.emplace([this] { work(); });
    queued_.notify_one();
  }
  if (encoding->done_) {
    remember(encoding);
  } else {
    encoding->waiting_.push_back(std::move(wake));
  }
  return encoding;
}

SequenceImages ImageEncoder::place(std::span<const std::shared_ptr<const PromptImage>> images,
                                   std::span<const int> starts, bool whole) {
  std::vector<SequenceImages::Tile> tiles;
  int shift = 0;
  for (const auto& image : images) {
    const auto start = [this, image](const std::function<void()>& wake) -> SequenceImages::Rows {
      return [encoding = encode(*image, wake)] { return encoding->rows(); };
    };
    const Size grid = tower().grid(image->tiling.tile);
    for (int tile = 0; tile < image->tiling.tiles(); ++tile) {
      if (tower().mrope) shift += std::max(grid.width, grid.height) - grid.area();
      tiles.push_back({starts[tiles.size()], grid.width, grid.area(), tile * grid.area(), shift, image->key, start});
    }
  }
  return {std::move(tiles), {row_width(), tower().mrope, whole}};
}

void ImageEncoder::work() {
  std::unique_lock lock(mutex_);
  while (true) {
    queued_.wait(lock, [this] { return stopping_ || !queue_.empty(); });
    if (stopping_) return;
    const auto [image, holder] = std::move(queue_.front());
    queue_.pop_front();
    if (holder.expired()) continue;

    lock.unlock();
    std::vector<float> rows;
    std::exception_ptr error;
    try {
      rows = compute(image, [&holder] { return !holder.expired(); });
    } catch (const std::exception&) {
      error = std::current_exception();
    }
    lock.lock();

    // A client that gave up is likely to ask again, so whole rows are kept even then.
    const bool whole =
        std::ssize(rows) == int64_t{image.tiling.tiles()} * tower().grid(image.tiling.tile).area() * row_width();
    std::shared_ptr<Encoding> encoding = holder.lock();
    if (!encoding && whole) encoding = encodings_[image.key].lock();
    if (!encoding && whole) encodings_[image.key] = encoding = std::make_shared<Encoding>();
    if (!encoding) continue;
    std::erase_if(queue_, [&](const auto& entry) { return entry.second.lock() == encoding; });
    encoding->rows_ = std::move(rows);
    encoding->error_ = error;
    encoded_ += whole ? 1 : 0;
    encoding->done_ = true;
    whole ? remember(encoding) : static_cast<void>(encodings_.erase(image.key));
    for (const auto& wake : std::exchange(encoding->waiting_, {})) wake();
  }
}

std::vector<float> ImageEncoder::compute(const PromptImage& image, const std::function<bool()>& wanted) {
  const auto require_room = [&](size_t bytes) {
    if (bytes <= room_) return;
    fail(
        "the vision tower needs {} for this image, and --memory leaves it {}; allow more memory, or fewer tokens with "
        "--image-max-tokens",
        format_bytes(bytes), format_bytes(room_));
  };
  if (!runner_) {
    require_room(weight_bytes(tower().trunk) + weight_bytes(tower().projector));
    logger().info("loading the vision tower");
    runner_.emplace(tower(), options_);
  }
  const size_t needed = runner_->bytes(image.tiling.tile) + std::min(kRememberedRowBytes, room_ / 16);
  require_room(needed);
  bytes_ = std::max(bytes_.load(), needed);
  std::vector<float> rows = runner_->encode(Picture::decode(*image.file), image.tiling, wanted);
  files_->verify_reads();
  trim_heap();
  return rows;
}

void ImageEncoder::remember(const std::shared_ptr<Encoding>& encoding) {
  recent_.remove(encoding);
  recent_.push_front(encoding);
  size_t bytes = 0;
  recent_.remove_if([&](const auto& one) {
    return (bytes += sizeof(float) * one->rows_.size()) > std::min(kRememberedRowBytes, room_ / 16);
  });
}

}  // namespace hone
