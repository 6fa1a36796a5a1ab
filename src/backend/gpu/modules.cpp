#include "backend/gpu/modules.h"

#include <fmt/core.h>

#include <utility>

#include "backend/sources.h"
#include "base/folders.h"

namespace hone::gpu {
namespace {

// A check says nothing of the features that it ran without.
std::string identity_of(const Properties& device) {
  const auto [overlap, recordings, split_attention, matrices, byte_dot, halves] = device.features;
  return fmt::format("{} {:d}{:d}{:d}{:d}{:d}{:d}", device.identity, overlap, recordings, split_attention, matrices,
                     byte_dot, halves);
}

}  // namespace

Modules::Modules(Device& device)
    : device_(device),
      stored_(cache_folder() / "kernels"),
      identity_(digest(identity_of(device.properties()), sources_digest("gpu"))) {}

std::vector<std::shared_ptr<Binary>> Modules::load(std::span<const Code> codes, ThreadPool& pool) {
  std::vector<std::shared_ptr<Binary>> binaries;
  std::vector<size_t> missing;
  for (const Code& code : codes) {
    const Digest key = digest(code.text(device_.properties()), identity_);
    std::shared_ptr<Binary>& binary = binaries.emplace_back(loaded_[key].lock());
    if (binary) continue;
    loaded_[key] = binary = std::make_shared<Binary>(key);
    missing.push_back(binaries.size() - 1);
  }
  pool.run(static_cast<int>(missing.size()), [&](int task) { obtain(*binaries[missing[task]], codes[missing[task]]); });
  return binaries;
}

void Modules::obtain(Binary& binary, const Code& code) const {
  const std::optional<std::string> image = stored_.read(binary.key);
  binary.trust = !image ? Binary::Trust::none : image->empty() ? Binary::Trust::broken : Binary::Trust::checked;
  if (binary.trust == Binary::Trust::broken) return;
  try {
    if (!image) binary.image = device_.compile(source(code));
    binary.module = device_.load(image ? *image : binary.image, code.threads, code.shared_bytes);
  } catch (const DeviceError&) {
    throw;
  } catch (const Error& error) {
    binary.trust = Binary::Trust::broken;
    binary.error = error.what();
    if (const auto* refusal = dynamic_cast<const CompileError*>(&error)) binary.log = refusal->log;
  }
}

void Modules::require(const Binary& binary, const Code& code, std::string_view name) const {
  if (binary.module) return;
  const std::string why = binary.error.empty() ? "it has failed a check before" : binary.error;
  throw KernelFault(fmt::format("the kernel \"{}\" cannot be used: {}", name, why), source(code), binary.log);
}

std::string Modules::source(const Code& code) const { return expand_includes(code.text(device_.properties()), "gpu"); }

void Modules::trust(Binary& binary) const {
  if (std::exchange(binary.trust, Binary::Trust::checked) == Binary::Trust::none)
    store(binary.key, std::exchange(binary.image, {}));
}

void Modules::suspect(const Binary& binary) const { store(binary.key, ""); }

void Modules::store(Digest key, std::string_view contents) const {
  try {
    stored_.write(key, contents);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a full or read-only cache only costs the next start
  }
}

}  // namespace hone::gpu
