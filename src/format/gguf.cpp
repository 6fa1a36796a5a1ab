#include <algorithm>
#include <cstring>

#include "base/memory.h"
#include "base/numbers.h"
#include "format/shard.h"

namespace hone {
namespace {

using nlohmann::json;

constexpr size_t kMaxHeaderBytes = 256 * kMiB;
constexpr uint64_t kMaxValues = uint64_t{1} << 23;  // the largest vocabularies take a sixth of this
constexpr uint64_t kMaxTensors = uint64_t{1} << 20;
constexpr int kMaxArrayDepth = 8;
constexpr uint32_t kMaxDimensions = 4;

enum class ValueType : uint32_t { u8, i8, u16, i16, u32, i32, f32, boolean, string, array, u64, i64, f64 };

constexpr std::pair<uint32_t, std::string_view> kUnsupportedTypes[] = {
    {9, "Q8_1"}, {15, "Q8_K"}, {24, "I8"},       {25, "I16"},      {26, "I32"},
    {27, "I64"}, {28, "F64"},  {31, "Q4_0_4_4"}, {32, "Q4_0_4_8"}, {33, "Q4_0_8_8"},
};

// Reads a header from its start, and believes no count until the file proves to have room for it.
class HeaderReader {
 public:
  explicit HeaderReader(const File& file) : file_(file) {}

  [[nodiscard]] std::string_view taken() const { return std::string_view(buffer_).substr(0, position_); }

  void preamble() {
    const std::string path = file_.path().string();
    if (bytes(std::min<uint64_t>(4, file_.size())) != "GGUF") {
      fail("{} is not a GGUF file; name a GGUF file or a folder of safetensors", path);
    }
    const auto version = number<uint32_t>();
    if (version == 2U << 24 || version == 3U << 24) fail("{} is big-endian; use the little-endian file", path);
    if (version != 2 && version != 3) {
      fail("{} is GGUF version {}, and Hone reads versions 2 and 3; convert the model again", path, version);
    }
  }

  template <class T>
  T number() {
    T value;
    std::memcpy(&value, bytes(sizeof value).data(), sizeof value);
    return value;
  }

  json metadata(uint64_t count) {
    claim_values(count);
    json all = json::object();
    for (uint64_t i = 0; i < count; ++i) {
      const std::string key(string());
      if (all.contains(key)) fail_corrupt(file_, fmt::format("key {} appears twice", quote(key)));
      all[key] = value(number<ValueType>(), 0);
    }
    return all;
  }

  std::pair<std::string, Tensor> tensor() {
    std::string name(string());
    const auto dimensions = number<uint32_t>();
    if (dimensions > kMaxDimensions) {
      fail_corrupt(file_, fmt::format("tensor {} has {} dimensions", quote(name), dimensions));
    }
    Tensor tensor{.shape = std::vector<int64_t>(dimensions)};
    std::generate(tensor.shape.rbegin(), tensor.shape.rend(), [&] { return number<int64_t>(); });
    tensor.type = tensor_type(name);
    tensor.location.offset = number<uint64_t>();
    return {std::move(name), std::move(tensor)};
  }

 private:
  // The view lasts until the next read.
  std::string_view bytes(uint64_t count) {
    if (count > buffer_.size() - position_) fetch(count);
    position_ += count;
    return {buffer_.data() + position_ - count, count};
  }

  void fetch(uint64_t count) {
    if (count > kMaxHeaderBytes - position_) {
      fail_corrupt(file_, fmt::format("its header is past the limit of {}", format_bytes(kMaxHeaderBytes)));
    }
    if (position_ + count > file_.size()) fail_truncated(file_, position_ + count);
    const size_t held = buffer_.size();
    buffer_.resize(std::min<uint64_t>({position_ + count + kMiB, file_.size(), kMaxHeaderBytes}));
    file_.read(held, std::as_writable_bytes(std::span(buffer_)).subspan(held));
  }

  std::string_view string() { return bytes(number<uint64_t>()); }

  void claim_values(uint64_t count) {
    if (count > kMaxValues - values_) {
      fail_corrupt(file_, fmt::format("its metadata is past the limit of {} values", kMaxValues));
    }
    if (position_ + count > file_.size()) fail_truncated(file_, position_ + count);
    values_ += count;
  }

  json value(ValueType type, int depth) {
    // clang-format off
    switch (type) {
      case ValueType::u8: return number<uint8_t>();
      case ValueType::i8: return number<int8_t>();
      case ValueType::u16: return number<uint16_t>();
      case ValueType::i16: return number<int16_t>();
      case ValueType::u32: return number<uint32_t>();
      case ValueType::i32: return number<int32_t>();
      case ValueType::u64: return number<uint64_t>();
      case ValueType::i64: return number<int64_t>();
      case ValueType::f32: return number<float>();
      case ValueType::f64: return number<double>();
      case ValueType::boolean: return number<uint8_t>() != 0;
      case ValueType::string: return string();
      case ValueType::array: return array(depth + 1);
    }
    // clang-format on
    fail_corrupt(file_, fmt::format("its metadata has a value of unknown type {}", static_cast<uint32_t>(type)));
  }

  json array(int depth) {
    if (depth > kMaxArrayDepth) {
      fail_corrupt(file_, fmt::format("its arrays are nested past the limit of {} levels", kMaxArrayDepth));
    }
    const auto type = number<ValueType>();
    const auto count = number<uint64_t>();
    claim_values(count);
    json::array_t values(count);
    for (json& element : values) element = value(type, depth);
    return values;
  }

  Type tensor_type(std::string_view name) {
    const auto code = number<uint32_t>();
    if (code == static_cast<uint32_t>(Type::e4m3)) return Type::e4m3;
    for (const TypeInfo& info : all_types()) {
      if (static_cast<uint32_t>(info.type) == code && info.type != Type::fp8) return info.type;
    }
    const auto* known = std::ranges::find(kUnsupportedTypes, code, [](const auto& entry) { return entry.first; });
    fail("{} stores tensor {} as {}, which Hone does not read; use another quantisation, such as Q4_K_M",
         file_.path().string(), quote(name),
         known == std::end(kUnsupportedTypes) ? fmt::format("type {}", code) : std::string(known->second));
  }

  const File& file_;
  std::string buffer_;
  size_t position_ = 0;
  uint64_t values_ = 0;
};

uint64_t alignment_of(const json& metadata, const File& file) {
  const auto found = metadata.find("general.alignment");
  if (found == metadata.end()) return 32;
  const uint64_t alignment = found->is_number_integer() ? found->get<uint64_t>() : 0;
  if (alignment == 0 || alignment > UINT32_MAX) fail_corrupt(file, "general.alignment is not a positive 32-bit number");
  return alignment;
}

}  // namespace

Shard read_gguf(const std::shared_ptr<const File>& file) {
  refuse_stand_in(*file);
  HeaderReader reader(*file);
  reader.preamble();
  const auto tensors = reader.number<uint64_t>();
  if (tensors > kMaxTensors) fail_corrupt(*file, fmt::format("it is past the limit of {} tensors", kMaxTensors));

  Shard shard{.metadata = reader.metadata(reader.number<uint64_t>())};
  const uint64_t alignment = alignment_of(shard.metadata, *file);
  for (uint64_t i = 0; i < tensors; ++i) {
    const auto& [name, tensor] = shard.tensors.emplace_back(reader.tensor());
    if (tensor.location.offset % alignment != 0) {
      fail_corrupt(*file, fmt::format("tensor {} is not aligned to {} bytes", quote(name), alignment));
    }
  }
  place_tensors(shard, file, round_up<uint64_t>(reader.taken().size(), alignment));
  translate_ollama_layout(shard);
  return shard;
}

}  // namespace hone
