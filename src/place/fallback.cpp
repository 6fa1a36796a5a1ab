#include "place/fallback.h"

#include <fmt/core.h>

#include <utility>

#include "backend/sources.h"
#include "base/entries.h"
#include "base/folders.h"
#include "device/errors.h"
#include "device/gpu.h"

namespace hone::place {
namespace {

// An entry is a byte for the trial, and then the cause.
Entries outcomes() { return Entries(cache_folder() / "tuning"); }

}  // namespace

Fallback::Fallback(const gpu::Properties& device, Digest model)
    : key_(digest(fmt::format("features " HONE_VERSION " {} {} {}", device.uuid, device.identity, model.hex()),
                  sources_digest("gpu"))),
      trials_(1) {
  gpu::Features none;
  for (const auto& [feature, name] : gpu::kFeatures) {
    if (!(device.features.*feature)) continue;
    trials_.push_back({.without = name});
    trials_.back().features.*feature = none.*feature = false;
  }
  if (trials_.size() > 2) trials_.push_back({none, "any optional feature"});

  const std::string stored = outcomes().read(key_).value_or("");
  if (stored.empty() || static_cast<unsigned char>(stored[0]) > trials_.size()) return;
  trial_ = static_cast<unsigned char>(stored[0]);
  cause_ = stored.substr(1);
}

void Fallback::fail(const Error& fault) {
  const bool lost = dynamic_cast<const gpu::Lost*>(&fault) != nullptr;
  if (trial_ == 0) cause_ = fault.what();
  if (lost && !std::exchange(was_lost_, true)) return;
  ++trial_;
  changed_ = true;
  // A device that is lost whatever it runs may be well after a restart.
  if (lost && exhausted()) lasting_ = false;
}

void Fallback::start_over() {
  trial_ = 0;
  changed_ = true;
}

void Fallback::drop_all(std::string cause) {
  trial_ = trials_.size() - 1;
  cause_ = std::move(cause);
  lasting_ = false;
}

void Fallback::remember() const {
  if (changed_ && lasting_) outcomes().try_write(key_, static_cast<char>(trial_) + cause_);
}

}  // namespace hone::place
