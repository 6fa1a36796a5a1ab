#include "library/preflight.h"

#include <algorithm>

#include "base/memory_file.h"
#include "base/numbers.h"
#include "format/json_file.h"
#include "format/sentence_transformers.h"
#include "format/shard.h"
#include "library/download.h"
#include "models/model.h"
#include "models/names.h"
#include "text/text_settings.h"

namespace hone {
namespace {

// A file on a server, of which as much of the start is fetched as has been read.
class RemoteFile final : public File {
 public:
  RemoteFile(const FileSource& source, const HubFile& file, const OnProgress& progress)
      : File(source.folder + "/" + file.name, file.size), source_(source), file_(file), progress_(progress) {}

  // Each request at least doubles what is held, since the hub counts requests.
  void read(uint64_t offset, std::span<std::byte> out) const override {
    constexpr uint64_t kFirstBytes = 64 * kKiB;
    const uint64_t end = offset + out.size();
    if (end > size()) fail_truncated(*this, end);
    if (end > start_.size()) {
      const uint64_t wanted = std::max<uint64_t>({end, 2 * start_.size(), kFirstBytes});
      download_start(source_, file_, std::min(wanted, size()), start_, progress_);
    }
    std::ranges::copy(std::as_bytes(std::span(start_)).subspan(offset, out.size()), out.begin());
  }

 private:
  const FileSource& source_;
  const HubFile& file_;
  const OnProgress& progress_;
  mutable std::string start_;
};

// Stands in for a tensor's data: one float, over and over.
Location repeated(float value) {
  return {std::make_shared<MemoryFile>(std::string(reinterpret_cast<const char*>(&value), sizeof value))};
}

// Building a model reads its small tensors, which would cost a request each. Zeros pass for all but a divisor.
void add_stand_ins(Shard& shard, ModelFiles& model) {
  const Location zeros = repeated(0);
  for (auto& [name, tensor] : shard.tensors) {
    tensor.location = zeros;
    if (name == weight::kRopeDivisors.gguf) tensor = {Type::f32, tensor.shape, repeated(1)};
    model.tensors.try_emplace(name, std::move(tensor));
  }
}

}  // namespace

ModelFiles preflight(const FileSource& source, std::span<const HubFile> shards,
                     const std::optional<std::filesystem::path>& folder, const OnProgress& progress) {
  ModelFiles model{.format = ModelFiles::Format::gguf, .path = source.folder + "/" + shards[0].name};
  if (folder) {
    model = {.format = ModelFiles::Format::safetensors,
             .path = *folder,
             .metadata = read_json_object(*folder / "config.json")};
    add_sentence_transformers_modules(model);
    check_config(model);
  }
  for (const HubFile& part : shards) {
    const auto file = std::make_shared<RemoteFile>(source, part, progress);
    Shard shard = folder ? read_safetensors(file) : read_gguf(file);
    add_stand_ins(shard, model);
    if (folder || part.name != shards[0].name) continue;
    model.metadata = std::move(shard.metadata);
    check_config(model);
  }
  build_model(model);
  read_text_settings(model);
  return model;
}

}  // namespace hone
