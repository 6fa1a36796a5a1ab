#include "backend/gpu/modules.h"

#include <fmt/core.h>

#include "backend/sources.h"

namespace hone::gpu {
namespace {

// A check says nothing of the features that it ran without.
std::string identity_of(const Properties& device) {
  std::string identity = device.identity + ' ';
  for (const auto& [feature, name] : kFeatures) identity += device.features.*feature ? '1' : '0';
  return identity;
}

}  // namespace

Digest kernels_identity(const Properties& device) { return digest(identity_of(device), sources_digest("gpu")); }

Modules::Modules(Device& device) : BinaryCache(kernels_identity(device.properties())), device_(device) {}

std::vector<std::shared_ptr<Binary>> Modules::compile(std::span<const Code> codes, ThreadPool& pool) {
  std::vector<std::string> texts;
  for (const Code& code : codes) texts.push_back(code.text(device_.properties()));
  return load(texts, pool, [&](size_t i, Binary& binary) {
    try {
      if (binary.trust == Trust::none) binary.image = device_.compile(expand_includes(texts[i], "gpu"));
      binary.module = device_.load(binary.image, codes[i].threads, codes[i].shared_bytes);
    } catch (const DeviceError&) {
      throw;
    } catch (const Error& error) {
      binary.trust = Trust::broken;
      binary.error = error.what();
      if (const auto* refusal = dynamic_cast<const CompileError*>(&error)) binary.log = refusal->log;
    }
  });
}

void Modules::require(const Binary& binary, const Code& code, std::string_view name) const {
  if (binary.module) return;
  const std::string why = binary.error.empty() ? "it has failed a check before" : binary.error;
  throw KernelFault(fmt::format("the kernel \"{}\" cannot be used: {}", name, why), source(code), binary.log);
}

std::string Modules::source(const Code& code) const { return expand_includes(code.text(device_.properties()), "gpu"); }

}  // namespace hone::gpu
