#include <algorithm>

#include "format/json_file.h"
#include "format/shard.h"

namespace hone {
namespace {

using nlohmann::json;

bool is_list_of_sizes(const json& list) {
  return list.is_array() && std::ranges::all_of(list, [](const json& size) { return size.is_number_unsigned(); });
}

Type tensor_type(const File& file, std::string_view name, const std::string& dtype) {
  if (dtype == "U8" || dtype == "I64") return Type::u8;
  for (const Type type : {Type::f32, Type::f16, Type::bf16, Type::e4m3}) {
    if (type_info(type).name == dtype) return type;
  }
  fail(
      "{} stores tensor {} as {}, and Hone reads safetensors of F32, F16, BF16 and F8_E4M3; use the unquantised model "
      "or a GGUF",
      file.path().string(), quote(name), quote(dtype));
}

Tensor read_tensor(const File& file, std::string_view name, json& entry) {
  if (!entry.is_object() || !entry["dtype"].is_string() || !is_list_of_sizes(entry["shape"]) ||
      !is_list_of_sizes(entry["data_offsets"]) || entry["data_offsets"].size() != 2) {
    fail_corrupt(file, fmt::format("tensor {} lacks a valid dtype, shape or data_offsets", quote(name)));
  }
  const auto [begin, end] = entry["data_offsets"].get<std::array<uint64_t, 2>>();
  Tensor tensor{.type = tensor_type(file, name, entry["dtype"].get<std::string>()),
                .shape = entry["shape"].get<std::vector<int64_t>>(),
                .location = {.offset = begin}};
  if (entry["dtype"] == "I64") tensor.shape.push_back(sizeof(int64_t));
  if (end < begin || end - begin != stored_bytes(file, name, tensor)) {
    fail_corrupt(file, fmt::format("tensor {} has a size that disagrees with its shape", quote(name)));
  }
  return tensor;
}

}  // namespace

// The header's length, the header in JSON, then the data.
Shard read_safetensors(const std::shared_ptr<const File>& file) {
  refuse_stand_in(*file);
  uint64_t length = 0;
  if (file->size() < sizeof length) fail_truncated(*file, sizeof length);
  file->read(0, std::as_writable_bytes(std::span(&length, 1)));
  if (length > kMaxJsonBytes) fail_corrupt(*file, fmt::format("it claims a header of {} bytes", length));
  const uint64_t data_start = sizeof length + length;
  if (data_start > file->size()) fail_truncated(*file, data_start);

  const std::string text = file->read(sizeof length, length);
  json header = parse_json(text, "the header of " + file->path().string());
  if (!header.is_object()) fail_corrupt(*file, "its header is not a JSON object");

  Shard shard;
  for (auto& [name, entry] : header.get_ref<json::object_t&>()) {
    if (name != "__metadata__") shard.tensors.emplace_back(name, read_tensor(*file, name, entry));
  }
  place_tensors(shard, file, data_start);
  return shard;
}

}  // namespace hone
