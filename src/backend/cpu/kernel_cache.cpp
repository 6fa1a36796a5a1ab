#include "backend/cpu/kernel_cache.h"

#include "backend/sources.h"

namespace hone::cpu {
namespace {

Variant make_variant(const Settings& settings, std::shared_ptr<const SharedLibrary> library) {
  abi::Entry* entry = library ? library->function<abi::Entry>("hone_kernel") : nullptr;
  return {settings, std::move(library), entry};
}

}  // namespace

Digest tuning_identity(const Compiler& compiler, int threads) {
  return digest(fmt::format("{} {}", sources_digest().hex(), threads), compiler.identity());
}

KernelCache::KernelCache(Compiler compiler, const std::filesystem::path& folder)
    : compiler_(std::move(compiler)), binaries_(digest(sources_digest().hex(), compiler_.identity()), folder) {}

std::vector<Variant> KernelCache::load(std::span<const Wanted> wanted, ThreadPool& pool) {
  std::vector<std::string> texts;
  for (const auto& [kernel, settings] : wanted) texts.push_back(kernel->instantiate(settings));
  const auto binaries = binaries_.load(texts, pool, [&](size_t i, BinaryOf<SharedLibrary>& binary) {
    const auto& [kernel, settings] = wanted[i];
    if (binary.trust == Trust::none) binary.image = compiler_.compile(expand_includes(texts[i]));
    binary.module = std::make_unique<SharedLibrary>("hone " + kernel->name(), binary.image);
    const std::shared_ptr<const SharedLibrary> borrowed(std::shared_ptr<void>(), binary.module.get());
    if (binary.trust == Trust::none && !kernel->check(make_variant(settings, borrowed))) return binary.module.reset();
    binaries_.trust(binary);
  });

  std::vector<Variant> variants;
  variants.reserve(wanted.size());
  for (size_t i = 0; i < wanted.size(); ++i)
    variants.push_back(make_variant(wanted[i].settings, {binaries[i], binaries[i]->module.get()}));
  return variants;
}

}  // namespace hone::cpu
