#include "backend/cpu/kernel_cache.h"

#include <atomic>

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
    : compiler_(std::move(compiler)),
      binaries_(folder),
      identity_(digest(sources_digest().hex(), compiler_.identity())) {}

std::vector<Variant> KernelCache::load(std::span<const Wanted> wanted, ThreadPool& pool) {
  std::map<Digest, std::shared_ptr<const SharedLibrary>> libraries;
  std::vector<Digest> keys;
  std::vector<size_t> missing;
  for (const auto& [kernel, settings] : wanted) {
    const Digest key = keys.emplace_back(digest(kernel->instantiate(settings), identity_));
    const auto [entry, is_new] = libraries.emplace(key, loaded_[key].lock());
    if (is_new && !entry->second) missing.push_back(keys.size() - 1);
  }

  std::atomic<bool> failed = false;  // then the rest would fail too, and as slowly
  pool.run(static_cast<int>(missing.size()), [&](int task) {
    const size_t i = missing[task];
    try {
      if (!failed) libraries.at(keys[i]) = obtain(wanted[i], keys[i]);
    } catch (...) {
      failed = true;
      throw;
    }
  });

  std::vector<Variant> variants;
  for (size_t i = 0; i < wanted.size(); ++i) {
    loaded_[keys[i]] = libraries[keys[i]];
    variants.push_back(make_variant(wanted[i].settings, libraries[keys[i]]));
  }
  return variants;
}

std::shared_ptr<const SharedLibrary> KernelCache::obtain(const Wanted& wanted, Digest key) const {
  const std::string name = "hone " + wanted.kernel->name();
  if (const auto image = binaries_.read(key)) return std::make_shared<SharedLibrary>(name, *image);

  const std::string image = compiler_.compile(expand_includes(wanted.kernel->instantiate(wanted.settings)));
  auto library = std::make_shared<const SharedLibrary>(name, image);
  if (!wanted.kernel->check(make_variant(wanted.settings, library))) return nullptr;
  try {
    binaries_.write(key, image);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a full or read-only cache only costs the next start
  }
  return library;
}

}  // namespace hone::cpu
