#include "models/weight_reader.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <climits>
#include <utility>

#include "base/fail.h"
#include "models/config.h"
#include "models/converted.h"

namespace hone {
namespace {

constexpr std::string_view kRemedy = "download or convert the model again";

// What old checkpoints keep of RoPE, and the scales for engines that quantise activations to 8- or 4-bit floats.
constexpr std::array<std::string_view, 6> kUnusedEndings{"rotary_emb.inv_freq", ".input_scale", ".input_global_scale",
                                                         "activation_scale",    ".k_scale",     ".v_scale"};
constexpr std::string_view kPacked = "_packed";  // after the name of NVFP4's codes, in compressed-tensors' layout

// The formats disagree on dimensions of 1, which change nothing.
std::vector<int64_t> squeezed(std::vector<int64_t> shape) {
  std::erase(shape, 1);
  return shape;
}

}  // namespace

WeightReader::WeightReader(const Tensors& tensors, bool gguf)
    : tensors_(tensors), gguf_(gguf), layers_(gguf ? "blk." : "layers.") {
  if (gguf) return;
  // Beside a vision tower, without a head, or as usual.
  for (const char* trunk : {"model.language_model.", "language_model.model.", "model.text_model.", "", "model."}) {
    trunk_ = trunk;
    if (has(weight::kEmbedding)) break;
  }
  if (trunk_.starts_with("language_model.")) add_aliases({{"lm_head.", "language_model.lm_head."}});
}

void WeightReader::leave_layer() const {
  const std::string prefix = layer_prefix();
  for (auto at = tensors_.lower_bound(prefix); at != tensors_.end() && at->first.starts_with(prefix); ++at) {
    const auto ends_with = [&](std::string_view ending) { return at->first.ends_with(ending); };
    if (std::ranges::none_of(kUnusedEndings, ends_with) && !taken_.contains(at->first)) {
      fail("Hone does not know what the tensor {} is for; choose another copy of the model", excerpt(at->first));
    }
  }
}

int WeightReader::rows(Weight weight) const {
  const std::vector<int64_t>& shape = find(name(weight)).shape;
  if (shape.size() != 2 || shape[0] < 1 || shape[0] > kMaxWidth) {
    fail("the tensor {} has the shape {}, not that of a matrix of 1 to {} rows; {}", name(weight), shape, kMaxWidth,
         kRemedy);
  }
  return static_cast<int>(shape[0]);
}

int WeightReader::head_size(Weight norm) const {
  const std::vector<int64_t>& shape = find(name(norm)).shape;
  if (shape.size() != 1 || shape[0] < 1 || shape[0] > key::kHeadSize.most) {
    fail("the tensor {} has the shape {}, not that of a head's norm; {}", name(norm), shape, kRemedy);
  }
  return static_cast<int>(shape[0]);
}

op::Matmul WeightReader::linear(Weight weight, int rows, int columns) {
  Matrix matrix = take(name(weight), 1, rows, columns);
  if (weight.scope != Weight::Scope::trunk) {
    const auto prefix = [&](std::string_view layers) {
      return weight.scope == Weight::Scope::layer ? fmt::format("{}{}.", layers, layer_) : "";
    };
    adaptables_.try_emplace(
        matrix.name, Adaptable{matrix.pieces[0], rows, prefix("blk.") + std::string(weight.gguf),
                               prefix("layers.") +
                                   (gguf_ ? std::string(weight.hf) : matrix.name.substr(this->prefix(weight).size()))});
  }
  return {std::move(matrix), bias(weight, rows)};
}

Matrix WeightReader::matrix(Weight weight) {
  const int height = rows(weight);
  return take(name(weight), 1, height, static_cast<int>(std::clamp<int64_t>(shape(weight)[1], 1, kMaxWidth)));
}

Matrix WeightReader::table(Weight weight, int columns) {
  const Tensor& tensor = take(name(weight), shape(weight), /*bytes=*/false);
  const int64_t size = std::reduce(tensor.shape.begin(), tensor.shape.end(), int64_t{1}, std::multiplies());
  if (size == 0 || size % columns != 0 || size / columns > (1 << 30) || columns % type_info(tensor.type).block != 0)
    fail("the tensor {} has the shape {}, not rows of {}; {}", name(weight), tensor.shape, columns, kRemedy);
  const Matrix matrix{name(weight), tensor.type, static_cast<int>(size / columns), columns, 1, {tensor.location}};
  return tensor.type == Type::e4m3 ? scaled_fp8(matrix, take_scales(matrix.name, matrix)) : matrix;
}

std::vector<float> WeightReader::bias(Weight weight, int rows) {
  const std::string full = name(weight);
  const std::string bias = full.substr(0, full.rfind('.')) + ".bias";
  return tensors_.contains(bias) ? take_floats(bias, rows, 1) : std::vector<float>();
}

void WeightReader::note_shuffle(Weight weight, bool shuffled, Shuffle rows, Shuffle columns) {
  const auto found = adaptables_.find(name(weight));
  if (found == adaptables_.end()) return;  // it is fused with another
  found->second.row_shuffle = rows;
  found->second.column_shuffle = columns;
  found->second.shuffled = shuffled;
}

Matrix WeightReader::experts(Weight weight, int count, int rows, int columns) {
  // Ollama's MTP layer keeps Transformers' tensor for each expert.
  const std::string pattern = in_predictor_ && !has(weight) ? layer_prefix() + std::string(weight.hf) : name(weight);
  const size_t mark = pattern.find('#');
  if (mark == std::string::npos) return take(pattern, count, rows, columns);

  std::vector<Matrix> each;
  for (int expert = 0; expert < count; ++expert) {
    const Matrix one = take(std::string(pattern).replace(mark, 1, std::to_string(expert)), 1, rows, columns);
    if (expert > 0 && one.type != each[0].type)
      fail("{} differs in type from the other experts; {}", one.name, kRemedy);
    each.push_back(one);
  }
  each[0].name = pattern;
  return stacked(std::move(each));
}

Location WeightReader::bytes(Weight weight, const std::vector<int64_t>& shape) {
  return take(name(weight), shape, /*bytes=*/true).location;
}

std::vector<int64_t> WeightReader::integers(Weight weight, int count) {
  std::vector<int64_t> values(count);
  const auto [file, offset] = bytes(weight, {count, sizeof(int64_t)});
  file->read(offset, std::as_writable_bytes(std::span(values)));
  return values;
}

std::vector<float> WeightReader::floats(Weight weight, int rows, int columns) {
  return take_floats(name(weight), rows, columns);
}

// Of a name with a mark for the expert's number, whether it holds the first.
bool WeightReader::holds(std::string name) const {
  std::ranges::replace(name, '#', '0');
  return tensors_.contains(name) || tensors_.contains(name + std::string(kPacked));
}

std::string WeightReader::prefix(Weight weight) const {
  if (weight.scope == Weight::Scope::head || (weight.scope == Weight::Scope::predictor && !gguf_)) return "";
  return weight.scope == Weight::Scope::trunk ? trunk_ : layer_prefix();
}

std::string WeightReader::name(Weight weight) const {
  const std::string_view own = gguf_ ? weight.gguf : weight.hf;
  std::string usual = prefix(weight).append(own);
  if (aliases_.empty() || holds(usual)) return usual;
  for (const auto& [beginning, alias] : aliases_) {
    if (!own.starts_with(beginning)) continue;
    if (std::string other = prefix(weight).append(alias).append(own.substr(beginning.size())); holds(other))
      return other;
  }
  return usual;
}

std::string WeightReader::layer_prefix() const {
  if (in_predictor_ && !gguf_) return "mtp.layers.0.";
  return fmt::format("{}{}{}.", trunk_, layers_, layer_);
}

const Tensor& WeightReader::find(const std::string& name) const {
  auto found = tensors_.find(name);
  if (found == tensors_.end()) found = tensors_.find(name + std::string(kPacked));
  if (found == tensors_.end()) fail("the tensor {} is missing; {}", name, kRemedy);
  return found->second;
}

const Tensor& WeightReader::take(const std::string& name, const std::vector<int64_t>& shape, bool bytes) {
  const Tensor& tensor = find(name);
  const std::vector<int64_t> expected = squeezed(shape);
  if (squeezed(tensor.shape) != expected) {
    fail("the tensor {} has the shape {}, where the hyper-parameters call for {}; {}", name, tensor.shape, expected,
         kRemedy);
  }
  if ((tensor.type == Type::u8) != bytes)
    fail("the tensor {} cannot be of the type {}; {}", name, type_info(tensor.type).name, kRemedy);
  taken_.insert(name);
  return tensor;
}

Matrix WeightReader::take(const std::string& name, int count, int rows, int columns) {
  if (!gguf_ && find(name).type == Type::u8 && tensors_.contains(name + "_scale") && count == 1)
    return take_packed_nvfp4(name, rows, columns);
  const Tensor& tensor = take(name, {count, rows, columns}, /*bytes=*/false);
  Matrix matrix{name, tensor.type, rows, columns, count, {tensor.location}};
  if (tensor.type == Type::e4m3) return scaled_fp8(matrix, take_scales(name, matrix));
  if (tensor.type != Type::nvfp4) return matrix;
  const Matrix scales = take_scales(name, matrix);
  if (scales.rows * scales.columns > 1) fail("{} has more than one scale for each matrix; {}", name, kRemedy);
  for (int index = 0; index < count; ++index)
    matrix.scales.push_back(scales.read_floats(index % scales.count, 0, 1)[0]);
  return matrix;
}

// One scale for all, one for each matrix or row, or one for each tile. A GGUF leaves out a scale of 1.
Matrix WeightReader::take_scales(const std::string& name, const Matrix& scaled) {
  const std::string stem = name.substr(0, name.rfind('.'));
  const std::string parent = stem.substr(0, stem.rfind('.'));  // the shards of a table have one scale
  for (const std::string& own : {stem + ".scale", name + "_scale_inv", name + "_scale", parent + ".weight_scale"}) {
    if (!tensors_.contains(own)) continue;
    const Tensor& tensor = take(own, find(own).shape, /*bytes=*/false);
    std::vector<int64_t> shape = tensor.shape;
    const bool each = scaled.count > 1 && !shape.empty() && shape[0] == scaled.count;
    if (each) shape.erase(shape.begin());
    shape.resize(std::max<size_t>(shape.size(), 2), 1);
    if (shape.size() > 2 || shape[0] < 1 || shape[0] > scaled.rows || shape[1] < 1 || shape[1] > scaled.columns ||
        type_info(tensor.type).block > 1) {
      fail("the tensor {} has the shape {}, not that of a matrix's scales; {}", own, tensor.shape, kRemedy);
    }
    return {own,
            tensor.type,
            static_cast<int>(shape[0]),
            static_cast<int>(shape[1]),
            each ? scaled.count : 1,
            {tensor.location}};
  }
  return in_memory(name, std::array{1.0F}, 1);
}

// ModelOpt keeps the whole matrix's scale, and compressed-tensors its reciprocal.
Matrix WeightReader::take_packed_nvfp4(const std::string& name, int rows, int columns) {
  const bool reciprocal = !tensors_.contains(name);
  const Tensor& codes = take(reciprocal ? name + std::string(kPacked) : name, {rows, columns / 2}, /*bytes=*/true);
  const Tensor& scales = take(name + "_scale", {rows, columns / 16}, /*bytes=*/false);
  if (scales.type != Type::e4m3)
    fail("{} is not NVFP4, the only type of 4 bits that Hone reads here; use a GGUF", name);
  Matrix matrix = joined_nvfp4({.name = name, .rows = rows, .columns = columns}, codes.location, scales.location);
  const float scale = take_floats(name + (reciprocal ? "_global_scale" : "_scale_2"), 1, 1)[0];
  matrix.scales = {reciprocal ? 1 / scale : scale};
  return matrix;
}

std::vector<float> WeightReader::take_floats(const std::string& name, int rows, int columns) {
  Matrix flat = take(name, 1, rows, columns);
  if (!flat.convert) flat.columns *= std::exchange(flat.rows, 1);
  return flat.read_floats(0, 0, flat.rows);
}

Matrix slice(const Matrix& whole, int first, int length, int period) {
  Matrix part = whole;
  if (length < period) part.name += fmt::format("[{}:{}]", first, first + length);
  part.rows = whole.rows / period * length;
  if (whole.convert || whole.pieces.size() > 1) {
    part.pieces.resize(1);
    part.convert = [=](int index, int row, int rows, std::byte* out) {
      for (int run = 0; rows > 0; row += run, rows -= run, out += run * whole.row_bytes()) {
        run = std::min(rows, length - row % length);
        whole.read_rows(index, row / length * period + first + row % length, run, out);
      }
    };
    return part;
  }
  part.pieces.clear();
  const auto& [file, offset] = whole.pieces.front();
  for (int64_t row = first; row < int64_t{whole.rows} * whole.count; row += period) {
    part.pieces.push_back({file, offset + row * whole.row_bytes()});
  }
  return part;
}

Matrix with_columns(Matrix whole, int columns) {
  const int64_t rows = int64_t{whole.rows} * (whole.columns / columns);
  whole.rows = static_cast<int>(std::min<int64_t>(rows, INT_MAX));  // which no graph takes
  whole.columns = columns;
  return whole;
}

op::Matmul slice(const op::Matmul& whole, int first, int length, int period) {
  op::Matmul part{.weight = slice(whole.weight, first, length, period)};
  for (int row = first; row < std::ssize(whole.bias); row += period) {
    std::copy_n(whole.bias.begin() + row, length, std::back_inserter(part.bias));
  }
  return part;
}

}  // namespace hone
