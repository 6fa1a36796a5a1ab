#include "models/adapter.h"

#include <fmt/ranges.h>

#include "base/fail.h"
#include "format/json_file.h"
#include "format/shard.h"
#include "models/config.h"
#include "models/converted.h"

namespace hone {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

// A GPU reads rows of whole 16 bytes.
constexpr int kRankMultiple = 8;

struct Adapter {
  struct Factors {
    std::optional<Tensor> a;  // [rank][columns]
    std::optional<Tensor> b;  // [rows][rank]
    double alpha = 0;         // or 0 for a scale of 1
  };

  std::shared_ptr<const File> file;
  bool gguf = false;
  bool by_root = false;                    // rsLoRA divides alpha by the root of the rank
  double scale = 1;                        // the user's
  std::map<std::string, Factors> factors;  // by Adaptable::gguf or Adaptable::hf
};

[[noreturn]] void refuse_tensor(std::string_view name) {
  fail("Hone cannot apply its tensor {}: it adapts only the language model's plain matrices; merge it into the model",
       excerpt(name));
}

// Returns the name of the matrix, given the endings of the two factors' names.
std::string take_factor(std::string_view name, std::array<std::string_view, 2> endings) {
  if (!name.ends_with(endings[0]) && !name.ends_with(endings[1])) refuse_tensor(name);
  return std::string(name.substr(0, name.size() - endings[0].size()));
}

Adapter read_gguf_adapter(const fs::path& path, std::string_view family) {
  Adapter adapter{std::make_shared<const File>(path), true};
  const Shard shard = read_gguf(adapter.file);
  if (shard.metadata.value("adapter.type", "") != "lora") fail("it is not a LoRA adapter");
  if (shard.metadata.contains("adapter.alora.invocation_tokens")) fail("Hone does not support activated LoRA");
  if (const std::string own = shard.metadata.value("general.architecture", ""); own != family)
    fail("it is for the family {}, and the model is of {}", excerpt(own), family);
  for (const auto& [name, tensor] : shard.tensors) {
    Adapter::Factors& factors = adapter.factors[take_factor(name, {".lora_a", ".lora_b"})];
    (name.ends_with('a') ? factors.a : factors.b) = tensor;
    factors.alpha = shard.metadata.value("adapter.lora.alpha", 0.0);
  }
  return adapter;
}

// PEFT takes a key of `alpha_pattern` for a regular expression. Those in use are the ends of modules' names.
double peft_alpha(const json& config, const std::string& module) {
  const json patterns = config.value("alpha_pattern", json::object());
  for (const auto& [pattern, alpha] : patterns.items()) {
    if (pattern.find_first_of("*+?[(|\\$") != std::string::npos)
      fail("its alpha_pattern has {}, and Hone reads only modules' names there", excerpt(pattern));
    if (pattern.starts_with('^') ? module == pattern.substr(1) : ('.' + module).ends_with('.' + pattern)) return alpha;
  }
  return config.value("lora_alpha", 8.0);
}

Adapter read_peft_adapter(const fs::path& folder) {
  const json config = read_json_object(folder / "adapter_config.json");
  if (config.value("peft_type", "LORA") != "LORA") fail("it is not a LoRA adapter");
  for (const char* key :
       {"use_dora", "use_qalora", "alora_invocation_tokens", "layer_replication", "target_parameters"}) {
    if (const json value = config.value(key, json()); !value.empty() && value != false)
      fail("it has {}, which Hone does not support; merge it into the model", key);
  }
  // These change the model's own weights as the adapter loads.
  if (const json start = config.value("init_lora_weights", json()); start.is_string()) {
    for (const char* method : {"pissa", "olora", "corda", "loftq"}) {
      if (start.get<std::string>().starts_with(method))
        fail("it began as {}; convert it to plain LoRA, or merge it", method);
    }
  }
  Adapter adapter{std::make_shared<const File>(folder / "adapter_model.safetensors"), false,
                  config.value("use_rslora", false)};
  for (const auto& [name, tensor] : read_safetensors(adapter.file).tensors) {
    constexpr std::string_view kPrefix = "base_model.model.";
    std::string module = take_factor(name, {".lora_A.weight", ".lora_B.weight"});
    if (module.starts_with(kPrefix)) module.erase(0, kPrefix.size());
    if (module.find("vis") != std::string::npos || module.find("audio") != std::string::npos) refuse_tensor(name);
    // What comes before the layers depends on the class that it was trained with. BERT's are in the singular.
    std::string own = module.substr(module.rfind('.') + 1);
    for (const std::string_view layers : {"layer.", "layers."}) {
      if (const size_t at = module.find(layers); at != std::string::npos)
        own = "layers." + module.substr(at + layers.size());
    }
    Adapter::Factors& factors = adapter.factors[own + ".weight"];
    (name.ends_with("A.weight") ? factors.a : factors.b) = tensor;
    factors.alpha = peft_alpha(config, module);
  }
  return adapter;
}

Adapter read_adapter(const fs::path& path, std::string_view family) {
  if (fs::is_directory(path)) return read_peft_adapter(path);
  const bool in_folder = path.extension() == ".safetensors" || path.extension() == ".json";
  return in_folder ? read_peft_adapter(fs::absolute(path).parent_path()) : read_gguf_adapter(path, family);
}

// Where a row or column of the model's lies in the adapter.
int in_adapter(int index, Shuffle shuffle, bool model_shuffled, bool adapter_shuffled) {
  if (model_shuffled == adapter_shuffled || index < shuffle.skip) return index;
  if (model_shuffled) std::swap(shuffle.outer, shuffle.inner);
  const auto [outer, inner, run, skip] = shuffle;
  const int at = (index - skip) / run % (outer * inner);
  return index + (at % inner * outer + at / inner - at) * run;
}

// The rows of its tensor that a matrix, or a slice of one, has.
std::vector<int> rows_in_tensor(const Matrix& matrix, const Adaptable& tensor) {
  std::vector<int> rows;
  for (const Location& piece : matrix.pieces) {
    const auto first = static_cast<int>((piece.offset - tensor.location.offset) / matrix.row_bytes());
    for (int i = 0; i < matrix.rows / std::ssize(matrix.pieces); ++i) rows.push_back(first + i);
  }
  return rows;
}

Value add_adapted(Graph& graph, op::Matmul op, Value x, const Adaptable& target, const Adapter& adapter,
                  const Adapter::Factors& factors) {
  const Matrix& own = op.weight;
  if (!factors.a || !factors.b) fail("it has only one of the two factors for {}", own.name);
  const auto& [a, b] = std::tie(*factors.a, *factors.b);
  const int64_t rank = a.shape.empty() ? 0 : a.shape[0];
  if (rank < 1 || rank > kMaxWidth || a.shape != std::vector<int64_t>{rank, own.columns} ||
      b.shape != std::vector<int64_t>{target.rows, rank} || a.type == Type::u8 || b.type == Type::u8) {
    fail("its factors for {} have the shapes {} and {}, so it is for another model", own.name, b.shape, a.shape);
  }
  std::vector<int> rows = rows_in_tensor(own, target);
  std::vector<int> columns = padded_indices(own.columns);
  for (int& row : rows) row = in_adapter(row, target.row_shuffle, target.shuffled, adapter.gguf);
  for (int& column : columns) column = in_adapter(column, target.column_shuffle, target.shuffled, adapter.gguf);
  const auto size = static_cast<int>(rank);
  const std::vector<int> ranks = padded_indices(size, kRankMultiple);
  const Matrix down{own.name + ".lora_a", a.type, size, own.columns, 1, {a.location}};
  const Matrix up{own.name + ".lora_b", b.type, target.rows, size, 1, {b.location}};
  const Value inner = graph.add(op::Matmul{gathered(down, ranks, std::move(columns))}, {x});
  const Value change = graph.add(op::Matmul{gathered(up, std::move(rows), ranks)}, {inner});

  const double scale =
      factors.alpha == 0 && adapter.gguf ? 1 : factors.alpha / (adapter.by_root ? std::sqrt(size) : size);
  Expr sum = multiply_add(Expr::operand(1), Expr::operand(2), Expr::operand(0));
  if (op.cap > 0) sum = op.soft_cap().substitute({&sum, 1});
  op.cap = 0;
  const Value base = graph.add(std::move(op), {x});
  return graph.add(op::Elementwise{sum, 2, {{static_cast<float>(scale * adapter.scale)}}}, {base, change});
}

}  // namespace

void apply_adapter(const fs::path& path, double scale, const Adaptables& adaptables, Model& model) try {
  Adapter adapter = read_adapter(path, model.family);
  adapter.scale = scale;
  std::set<std::string> used;
  Graph graph;
  std::vector<Value> renamed;
  for (Node node : model.graph.nodes()) {
    for (Value& input : node.inputs) input = renamed[input];
    const auto* op = std::get_if<op::Matmul>(&node.op);
    const bool plain = op != nullptr && !op->weight.convert && !op->weight.name.ends_with("lora_a") &&
                       !op->weight.name.ends_with("lora_b");
    const auto target =
        plain ? adaptables.find(op->weight.name.substr(0, op->weight.name.find('['))) : adaptables.end();
    const auto factors = target == adaptables.end()
                             ? adapter.factors.end()
                             : adapter.factors.find(adapter.gguf ? target->second.gguf : target->second.hf);
    if (factors == adapter.factors.end()) {
      renamed.push_back(graph.add(std::move(node.op), std::move(node.inputs)));
    } else {
      renamed.push_back(add_adapted(graph, *op, node.inputs[0], target->second, adapter, factors->second));
      used.insert(factors->first);
    }
  }
  if (adapter.factors.empty()) fail("it has no tensors");
  for (const auto& [name, factors] : adapter.factors) {
    if (!used.contains(name)) refuse_tensor(name);
  }
  model.graph = std::move(graph);
  model.adapters.push_back(adapter.file);
} catch (const json::exception& error) {
  fail("the adapter {} is damaged ({}); download it again", path.string(), error.what());
} catch (const Error& error) {
  fail("the adapter {}: {}", path.string(), error.what());
}

}  // namespace hone
