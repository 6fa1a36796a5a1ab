#include "cli/download_bar.h"

#include <fmt/core.h>

#include <chrono>
#include <cstdio>
#include <memory>

#include "base/console.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "text/characters.h"

namespace hone {
namespace {

using Stage = DownloadProgress::Stage;

constexpr uint64_t kBarWidth = 24;  // the whole line stays within 80 columns
constexpr uint64_t kWorthMention = kMiB;
constexpr std::chrono::milliseconds kDrawInterval{100};

class DownloadBar {
 public:
  using Clock = std::chrono::steady_clock;

  ~DownloadBar() { erase(); }

  void show(const DownloadProgress& progress) {
    if (progress.stage == Stage::asking) return;
    if (progress.file != file_ || progress.stage != stage_ || progress.done < done_at_start_) begin(progress);
    if (on_terminal_ && Clock::now() >= next_draw_) draw(progress);
  }

 private:
  void begin(const DownloadProgress& progress) {
    file_ = progress.file;
    stage_ = progress.stage;
    done_at_start_ = progress.done;
    started_ = Clock::now();
    next_draw_ = started_ + kDrawInterval;
    erase();
    if (stage_ == Stage::waiting) {
      fmt::print(stderr, "Waiting for another process to download {}\n", printable(file_));
    } else if (stage_ == Stage::downloading || progress.total >= kWorthMention) {
      fmt::print(stderr, "{} {} ({})\n", stage_ == Stage::checking ? "Checking" : "Downloading", printable(file_),
                 format_bytes(progress.total));
    }
  }

  void draw(const DownloadProgress& progress) {
    if (progress.done == done_at_start_) return;
    const Clock::time_point now = Clock::now();
    const double seconds = std::chrono::duration<double>(now - started_).count();
    const double rate = static_cast<double>(progress.done - done_at_start_) / seconds;
    const auto left = static_cast<int64_t>(static_cast<double>(progress.total - progress.done) / rate);
    fmt::print(stderr, "\r[{:{}}] {:3}%  {}  {}/s  {}:{:02} left\x1b[K",
               std::string(kBarWidth * progress.done / progress.total, '='), kBarWidth,
               100 * progress.done / progress.total, format_bytes(progress.done),
               format_bytes(static_cast<size_t>(rate)), left / 60, left % 60);
    drawn_ = true;
    next_draw_ = now + kDrawInterval;
  }

  void erase() {
    if (drawn_) std::fputs("\r\x1b[K", stderr);
    drawn_ = false;
  }

  bool on_terminal_ = is_terminal(Stream::errors);
  bool drawn_ = false;
  std::string file_;
  DownloadProgress::Stage stage_{};
  uint64_t done_at_start_ = 0;
  Clock::time_point started_;
  Clock::time_point next_draw_;
};

}  // namespace

OnProgress download_bar() {
  return [bar = std::make_shared<DownloadBar>()](const DownloadProgress& progress) { bar->show(progress); };
}

}  // namespace hone
