#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/hash.h"
#include "device/gpu.h"
#include "hone/error.h"

namespace hone::place {

// Which features to open a device with, for one model: all, then all but one in turn, and then none. It starts where it
// ended last time, until the driver or Hone changes.
class Fallback {
 public:
  // `device` has been opened with every feature.
  Fallback(const gpu::Properties& device, Digest model);

  [[nodiscard]] bool exhausted() const { return trial_ == trials_.size(); }
  // These two must not be called once it is exhausted.
  [[nodiscard]] const gpu::Features& features() const { return trials_[trial_].features; }
  [[nodiscard]] std::string_view without() const { return trials_[trial_].without; }  // empty if it has all
  // The first fault.
  [[nodiscard]] const std::string& cause() const { return cause_; }

  // Moves on to the next features. A lost device first gets the same again, since another program may have reset it.
  void fail(const Error& fault);
  void start_over();
  // Goes straight to no features. That is not remembered.
  void drop_all(std::string cause);
  // Stores the outcome: the features that have worked, or that none did.
  void remember() const;

 private:
  struct Trial {
    gpu::Features features;
    std::string_view without;
  };

  Digest key_;
  std::vector<Trial> trials_;
  size_t trial_ = 0;
  std::string cause_;
  bool changed_ = false;
  bool lasting_ = true;
  bool was_lost_ = false;
};

}  // namespace hone::place
