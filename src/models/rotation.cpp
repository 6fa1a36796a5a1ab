#include "models/rotation.h"

#include <map>
#include <set>

#include "base/fail.h"
#include "models/config.h"

namespace hone {
namespace {

constexpr std::string_view kPrefix = "prism.hadamard.";
constexpr Key kVersion{"version", "", 2};
constexpr Key kSize{"block_size", "", 1 << 16};
constexpr Key kTransform{"transform", ""};
constexpr Key kAxis{"axis", ""};
constexpr Key kSignMode{"sign_mode", ""};
constexpr Key kSignWidths{"sign_widths", ""};
constexpr Key kSigns{"sign_values", ""};  // those for each width, end to end
constexpr Key kMatrices{"weight_names", ""};
constexpr Key kTables{"inverse_weight_names", ""};
constexpr Key kTiedOutput{"tied_output", ""};
constexpr Key kGroupedHeads{"gdn_v_grouped", ""};  // DeltaNet's last matrix keeps Transformers' order of heads
constexpr std::array kRotationKeys{kVersion, kSize,     kTransform, kAxis,       kSignMode,    kSignWidths,
                                   kSigns,   kMatrices, kTables,    kTiedOutput, kGroupedHeads};

std::set<std::string> names(const Config& keys, Key key) {
  const auto list = keys.find<std::vector<std::string>>(key).value_or(std::vector<std::string>());
  return {list.begin(), list.end()};
}

op::Hadamard rotation_of(const Config& keys, int width) {
  const int size = keys.count(kSize);
  if (width % size != 0 || (size & (size - 1)) != 0)
    keys.invalid(kSize, fmt::format("a power of two that divides {}", width));
  if (keys.equals(kSignMode, R"("identity")")) return {size, std::vector<float>(width, 1)};
  const auto signs = keys.find<std::vector<float>>(kSigns).value_or(std::vector<float>());
  int64_t first = 0;
  for (const int own : keys.find<std::vector<int>>(kSignWidths).value_or(std::vector<int>())) {
    if (own < 1 || first + own > std::ssize(signs)) break;
    if (own == width) return {size, {signs.begin() + first, signs.begin() + first + width}};
    first += own;
  }
  keys.invalid(kSignWidths, fmt::format("signs for rows of {}", width));
}

// From a GGUF's order of value heads to Transformers'.
op::Gather grouped_heads(const Config& config, int width) {
  const int heads = config.count(key::kDeltaValueHeads);
  const int key_heads = config.count(key::kDeltaKeyHeads);
  const int ratio = std::max(heads / key_heads, 1);
  op::Gather gather{.run = width / heads};
  for (int head = 0; head < heads; ++head) gather.from.push_back(head % ratio * key_heads + head / ratio);
  return gather;
}

}  // namespace

void check_rotation(const ModelFiles& files) try {
  const Config keys = Config::under(files, kPrefix);
  bool any = false;
  for (const auto& [name, value] : files.metadata.items()) {
    if (!name.starts_with(kPrefix)) continue;
    if (std::ranges::count(kRotationKeys, name.substr(kPrefix.size()), &Key::gguf) == 0)
      fail("Hone does not know the key {}", excerpt(name));
    any = true;
  }
  if (!any) return;
  (void)keys.count(kVersion);
  if (!keys.equals(kTransform, R"("normalized-sylvester-walsh-hadamard")"))
    keys.unsupported(kTransform, "that transform");
  if (!keys.equals(kAxis, R"("input-last-dimension")")) keys.unsupported(kAxis, "that axis");
  if (!keys.equals(kSignMode, R"("identity")") && !keys.equals(kSignMode, R"("explicit")"))
    keys.unsupported(kSignMode, "such signs");
  if (names(keys, kMatrices).empty()) keys.invalid(kMatrices, "the rotated matrices");
  for (const std::string& name : names(keys, kTables)) {
    if (name != weight::kEmbedding.gguf) keys.unsupported(kTables, "rotated tables other than the embedding");
  }
} catch (const Error& error) {
  fail("in {}*, {}", kPrefix, error.what());
}

Matrix unrotated(const ModelFiles& files, const Matrix& embedding) {
  const Config keys = Config::under(files, kPrefix);
  if (!names(keys, kTables).contains(embedding.name)) return embedding;
  Matrix floats = as_floats(embedding, Type::f32);
  const op::Hadamard rotation = rotation_of(keys, embedding.columns);
  floats.convert = [embedding, size = rotation.size, factors = rotation.factors()](int index, int first, int length,
                                                                                   std::byte* out) {
    std::vector<float> rows = embedding.read_floats(index, first, length);
    for (size_t i = 0; i < rows.size(); i += size) reference::walsh_hadamard(std::span(rows).subspan(i, size));
    for (size_t i = 0; i < rows.size(); ++i) reinterpret_cast<float*>(out)[i] = rows[i] * factors[i % factors.size()];
  };
  return floats;
}

Graph with_rotation(const ModelFiles& files, Graph graph) {
  const Config keys = Config::under(files, kPrefix);
  if (!keys.has(kVersion)) return graph;
  std::set<std::string> rotated = names(keys, kMatrices);
  rotated.merge(names(keys, kTables));  // where it is the output matrix too

  Graph result;
  std::vector<Value> renamed;
  std::map<Value, Value> rotations;  // by what they rotate
  for (Node node : graph.nodes()) {
    for (Value& input : node.inputs) input = renamed[input];
    if (auto* embedding = std::get_if<op::Embedding>(&node.op)) embedding->table = unrotated(files, embedding->table);
    for (const Matrix* matrix : node.matrices()) {
      const std::string name = matrix->name.substr(0, matrix->name.find('['));
      if (!rotated.contains(name)) continue;
      if (!node.is<op::Matmul>())
        fail("its experts are rotated, which Hone does not support; choose another copy of the model");
      Value& x = node.inputs[0];
      if (name.ends_with(weight::kDeltaOut.gguf) && keys.equals(kGroupedHeads, "true"))
        x = result.add(grouped_heads(Config(files), matrix->columns), {x});
      if (!rotations.contains(x)) rotations[x] = result.add(rotation_of(keys, matrix->columns), {x});
      x = rotations[x];
    }
    renamed.push_back(result.add(std::move(node.op), std::move(node.inputs)));
  }
  if (graph.hidden()) result.keep_hidden();
  return result;
}

}  // namespace hone
