#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "models/names.h"

namespace hone {

// How GGUF's converter reorders a matrix's rows or columns. After the first `skip`, [n][outer][inner][run] becomes
// [n][inner][outer][run].
struct Shuffle {
  int outer = 1;
  int inner = 1;
  int run = 1;
  int skip = 0;
};

// A matrix that an adapter may change.
struct Adaptable {
  Location location;
  int rows = 0;
  std::string gguf;  // its names in an adapter, from the layer on
  std::string hf;
  Shuffle row_shuffle;
  Shuffle column_shuffle;
  bool shuffled = false;  // in the model's own files
};
using Adaptables = std::map<std::string, Adaptable>;  // by the tensor's name

// A model's tensors, the same from either format. One that is missing or misshapen throws.
class WeightReader {
 public:
  using Tensors = std::map<std::string, Tensor, std::less<>>;

  WeightReader(const Tensors& tensors, bool gguf);  // which must outlive it

  // For a family whose names are not a decoder's: what comes before all but the head's, and then before a layer's
  // number.
  void use_prefixes(std::string trunk, std::string layers) {
    trunk_ = std::move(trunk);
    layers_ = std::move(layers);
  }
  // A name that begins with the first of a pair may begin with its second instead.
  using Aliases = std::initializer_list<std::pair<std::string_view, std::string_view>>;
  void add_aliases(Aliases aliases) { aliases_.insert(aliases_.end(), aliases); }

  // Names of Scope::layer refer to this layer from now on.
  void enter_layer(int layer) { layer_ = layer; }
  // Or to the MTP layer, which comes after this many.
  void enter_predictor(int layers) {
    layer_ = layers;
    in_predictor_ = true;
  }
  [[nodiscard]] int layer() const { return layer_; }
  // Throws if the layer has a tensor that nobody took: computing without it would give wrong answers.
  void leave_layer() const;

  [[nodiscard]] bool has(Weight weight) const { return holds(name(weight)); }
  [[nodiscard]] int rows(Weight weight) const;
  [[nodiscard]] const std::vector<int64_t>& shape(Weight weight) const { return find(name(weight)).shape; }
  [[nodiscard]] int head_size(Weight norm) const;
  // For a tensor that files may hold to no purpose.
  void ignore(Weight weight) { taken_.insert(name(weight)); }

  // With its bias, if the file has one.
  op::Matmul linear(Weight weight, int rows, int columns);
  // In whatever shape it has.
  Matrix matrix(Weight weight);
  // A tensor of any rank, as rows of this many columns. It has no bias.
  Matrix table(Weight weight, int columns);
  // The bias that goes with a weight; empty if there is none.
  std::vector<float> bias(Weight weight, int rows);
  // From one tensor, or from one for each expert.
  Matrix experts(Weight weight, int count, int rows, int columns);
  // Of a tensor of Type::u8.
  Location bytes(Weight weight, const std::vector<int64_t>& shape);
  // Of a small tensor of I64.
  std::vector<int64_t> integers(Weight weight, int count);
  // Reads a small tensor.
  std::vector<float> floats(Weight weight, int rows, int columns = 1);

  // The matrices that `linear` has read.
  [[nodiscard]] const Adaptables& adaptables() const { return adaptables_; }
  // Notes a matrix that the formats order differently. `shuffled` says that these files have GGUF's order.
  void note_shuffle(Weight weight, bool shuffled, Shuffle rows, Shuffle columns = {});

 private:
  [[nodiscard]] bool holds(std::string name) const;
  [[nodiscard]] std::string prefix(Weight weight) const;
  [[nodiscard]] std::string name(Weight weight) const;
  [[nodiscard]] std::string layer_prefix() const;
  [[nodiscard]] const Tensor& find(const std::string& name) const;
  const Tensor& take(const std::string& name, const std::vector<int64_t>& shape, bool bytes);
  Matrix take(const std::string& name, int count, int rows, int columns);
  Matrix take_scales(const std::string& name, const Matrix& scaled);
  Matrix take_packed_nvfp4(const std::string& name, int rows, int columns);
  std::vector<float> take_floats(const std::string& name, int rows, int columns);

  const Tensors& tensors_;
  bool gguf_;
  std::string trunk_;  // the prefix of all names but the head's
  std::string layers_;
  std::vector<Aliases::value_type> aliases_;
  int layer_ = 0;
  bool in_predictor_ = false;
  std::set<std::string> taken_;
  Adaptables adaptables_;
};

// Rows [first, first + length) out of every `period` rows of each matrix. Nothing is read or copied.
Matrix slice(const Matrix& whole, int first, int length, int period);
op::Matmul slice(const op::Matmul& whole, int first, int length, int period);
// The same bytes, with each row cut into several.
Matrix with_columns(Matrix whole, int columns);

}  // namespace hone
