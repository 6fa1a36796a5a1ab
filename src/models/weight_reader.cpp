#include "models/weight_reader.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <climits>
#include <utility>

#include "base/fail.h"
#include "models/config.h"

namespace hone {
namespace {

constexpr std::string_view kRemedy = "download or convert the model again";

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
}

void WeightReader::leave_layer() const {
  const std::string prefix = layer_prefix();
  for (auto at = tensors_.lower_bound(prefix); at != tensors_.end() && at->first.starts_with(prefix); ++at) {
    const bool derived = at->first.ends_with("rotary_emb.inv_freq");  // in old checkpoints
    if (!derived && !taken_.contains(at->first)) {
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
    adaptables_.try_emplace(matrix.name, Adaptable{matrix.pieces[0], rows, prefix("blk.") + std::string(weight.gguf),
                                                   prefix("layers.") + std::string(weight.hf)});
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
  if (size == 0 || size % columns != 0 || size / columns > kMaxWidth || columns % type_info(tensor.type).block != 0)
    fail("the tensor {} has the shape {}, not rows of {}; {}", name(weight), tensor.shape, columns, kRemedy);
  return {name(weight), tensor.type, static_cast<int>(size / columns), columns, 1, {tensor.location}};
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

  Matrix all{.name = pattern, .rows = rows, .columns = columns, .count = count};
  for (int expert = 0; expert < count; ++expert) {
    const Matrix one = take(std::string(pattern).replace(mark, 1, std::to_string(expert)), 1, rows, columns);
    if (expert > 0 && one.type != all.type) fail("{} differs in type from the other experts; {}", one.name, kRemedy);
    all.type = one.type;
    all.pieces.push_back(one.pieces.front());
  }
  return all;
}

Location WeightReader::bytes(Weight weight, const std::vector<int64_t>& shape) {
  return take(name(weight), shape, /*bytes=*/true).location;
}

std::vector<float> WeightReader::floats(Weight weight, int rows, int columns) {
  return take_floats(name(weight), rows, columns);
}

std::string WeightReader::name(Weight weight) const {
  const std::string own(gguf_ ? weight.gguf : weight.hf);
  if (weight.scope == Weight::Scope::head || (weight.scope == Weight::Scope::predictor && !gguf_)) return own;
  return (weight.scope == Weight::Scope::trunk ? trunk_ : layer_prefix()) + own;
}

std::string WeightReader::layer_prefix() const {
  if (in_predictor_ && !gguf_) return "mtp.layers.0.";
  return fmt::format("{}{}{}.", trunk_, layers_, layer_);
}

const Tensor& WeightReader::find(const std::string& name) const {
  const auto found = tensors_.find(name);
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
  const Tensor& tensor = take(name, {count, rows, columns}, /*bytes=*/false);
  return {name, tensor.type, rows, columns, count, {tensor.location}};
}

std::vector<float> WeightReader::take_floats(const std::string& name, int rows, int columns) {
  Matrix flat = take(name, 1, rows, columns);
  flat.columns *= std::exchange(flat.rows, 1);
  return flat.read_floats(0, 0, 1);
}

Matrix slice(const Matrix& whole, int first, int length, int period) {
  Matrix part = whole;
  if (length < period) part.name += fmt::format("[{}:{}]", first, first + length);
  part.rows = whole.rows / period * length;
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
