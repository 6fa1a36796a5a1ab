#include "doctor/steps/benchmark_model.h"

#include <fmt/core.h>

#include <cmath>
#include <cstring>
#include <random>
#include <tuple>

#include "base/half.h"
#include "base/memory_file.h"
#include "graph/samples.h"

namespace hone::doctor {
namespace {

struct Dimensions {
  int layers, period, vocabulary, hidden;
  int heads, kv_heads, head_size;
  int key_heads, value_heads, state_size;  // of DeltaNet
  int experts, used, expert_width;
};

Dimensions dimensions_of(const ModelSize& size) {
  if (size.miniature) return {3, 3, 256, 256, 4, 1, 64, 2, 8, 32, 2, 2, 256};
  const int vocabulary = 248320 * size.layers / ModelSize::kLayers / 64 * 64;
  return {size.layers, ModelSize::kPeriod, vocabulary, 2048, 16, 2, 256, 16, 32, 128, size.experts, 8, 512};
}

nlohmann::json keys_of(const Dimensions& is) {
  const nlohmann::json own{{"block_count", is.layers},
                           {"context_length", 262144},
                           {"embedding_length", is.hidden},
                           {"attention.head_count", is.heads},
                           {"attention.head_count_kv", is.kv_heads},
                           {"attention.key_length", is.head_size},
                           {"attention.value_length", is.head_size},
                           {"attention.layer_norm_rms_epsilon", 1e-6},
                           {"rope.dimension_count", is.head_size / 4},
                           {"rope.freq_base", 1e7},
                           {"expert_count", is.experts},
                           {"expert_used_count", is.used},
                           {"expert_feed_forward_length", is.expert_width},
                           {"expert_shared_feed_forward_length", is.expert_width},
                           {"ssm.conv_kernel", 4},
                           {"ssm.state_size", is.state_size},
                           {"ssm.group_count", is.key_heads},
                           {"ssm.time_step_rank", is.value_heads},
                           {"ssm.inner_size", is.value_heads * is.state_size},
                           {"full_attention_interval", is.period}};
  nlohmann::json keys{{"general.architecture", "qwen35moe"}};
  for (const auto& [name, value] : own.items()) keys["qwen35moe." + name] = value;
  return keys;
}

// Blocks, or floats, in a run. It is prime, so two rows are alike only if that many lie between them.
constexpr size_t kRunLength = 32749;

std::string random_floats(float mean, float deviation, std::mt19937& random) {
  const std::vector<float> floats = normal_floats(kRunLength, random, mean, deviation);
  return {reinterpret_cast<const char*>(floats.data()), sizeof(float) * floats.size()};
}

// Random bytes, with scales that give the weights a mean of 0. Any other mean would make some experts favourites.
std::string random_blocks(Type type, float deviation, std::mt19937& random) {
  const size_t block_bytes = type_info(type).block_bytes;
  std::vector<uint32_t> words((kRunLength * block_bytes + 3) / 4);
  for (uint32_t& four : words) four = random();
  std::string bytes(reinterpret_cast<const char*>(words.data()), kRunLength * block_bytes);

  std::uniform_real_distribution size(0.8F * deviation, 1.2F * deviation);
  for (size_t at = 0; at < bytes.size(); at += block_bytes) {
    auto* block = reinterpret_cast<uint8_t*>(&bytes[at]);
    const auto put = [&](size_t offset, float scale) {
      const uint16_t half = to_f16(scale);
      std::memcpy(block + offset, &half, sizeof half);
    };
    if (type == Type::q6_k) {
      put(208, size(random) / (18.5F * 74));  // the deviations of a code and of a group's scale
      continue;
    }
    // Each 6-bit minimum shares its scale's top two bits, which keeps every group of Q4_K near a mean of 0.
    for (int i = 4; i < 8; ++i) {
      block[i] |= 0xa0;
      block[i + 4] = (block[i] & 0xf0) | (block[i + 4] & 0x0f);
    }
    const float scale = size(random) / (5.0F * 48);
    put(0, scale);
    put(2, 7.5F * scale);
  }
  return bytes;
}

// Made once for each kind of weights.
std::shared_ptr<const File> run_of(Type type, float mean, float deviation) {
  static std::map<std::tuple<Type, float, float>, std::shared_ptr<const File>> runs;
  std::shared_ptr<const File>& run = runs[{type, mean, deviation}];
  std::mt19937 random(static_cast<uint32_t>(1e6F * deviation));
  if (!run) {
    run = std::make_shared<MemoryFile>(type == Type::f32 ? random_floats(mean, deviation, random)
                                                         : random_blocks(type, deviation, random));
  }
  return run;
}

class TensorMaker {
 public:
  explicit TensorMaker(const Dimensions& dimensions) : is_(dimensions) {
    add("token_embd.weight", Type::q4_k, {is_.vocabulary, is_.hidden}, 0, 1);
    norm("output_norm", is_.hidden);
    matrix("output", Type::q6_k, {is_.vocabulary, is_.hidden}, 3);
    for (int layer = 0; layer < is_.layers; ++layer) {
      prefix_ = fmt::format("blk.{}.", layer);
      raised_ = layer % 4 == 0 || layer % 4 == 3 ? Type::q6_k : Type::q4_k;
      norm("attn_norm", is_.hidden);
      (layer + 1) % is_.period == 0 ? add_attention() : add_delta_net();
      norm("post_attention_norm", is_.hidden);
      add_experts();
    }
  }

  decltype(ModelFiles::tensors) tensors;

 private:
  void add_attention() {
    const int width = is_.heads * is_.head_size;
    matrix("attn_q", Type::q4_k, {2 * int64_t{width}, is_.hidden});  // with its gate
    matrix("attn_k", Type::q4_k, {int64_t{is_.kv_heads} * is_.head_size, is_.hidden});
    matrix("attn_v", raised_, {int64_t{is_.kv_heads} * is_.head_size, is_.hidden});
    matrix("attn_output", Type::q4_k, {is_.hidden, width});
    norm("attn_q_norm", is_.head_size);
    norm("attn_k_norm", is_.head_size);
  }

  void add_delta_net() {
    const int inner = is_.value_heads * is_.state_size;
    const int channels = 2 * is_.key_heads * is_.state_size + inner;
    matrix("attn_qkv", raised_, {channels, is_.hidden});
    matrix("attn_gate", Type::q4_k, {inner, is_.hidden});
    matrix("ssm_alpha", Type::q4_k, {is_.value_heads, is_.hidden});
    matrix("ssm_beta", Type::q4_k, {is_.value_heads, is_.hidden});
    matrix("ssm_conv1d", Type::f32, {channels, 4});
    add("ssm_dt.bias", Type::f32, {is_.value_heads}, -2, 1);
    add("ssm_a", Type::f32, {is_.value_heads}, -0.5F, 0.1F);
    norm("ssm_norm", is_.state_size);
    matrix("ssm_out", Type::q4_k, {is_.hidden, inner}, 0.5F);
  }

  void add_experts() {
    matrix("ffn_gate_inp", Type::f32, {is_.experts, is_.hidden});
    matrix("ffn_gate_exps", Type::q4_k, {is_.experts, is_.expert_width, is_.hidden});
    matrix("ffn_up_exps", Type::q4_k, {is_.experts, is_.expert_width, is_.hidden});
    matrix("ffn_down_exps", raised_, {is_.experts, is_.hidden, is_.expert_width});
    matrix("ffn_gate_inp_shexp", Type::f32, {is_.hidden});
    matrix("ffn_gate_shexp", Type::q4_k, {is_.expert_width, is_.hidden});
    matrix("ffn_up_shexp", Type::q4_k, {is_.expert_width, is_.hidden});
    matrix("ffn_down_shexp", raised_, {is_.hidden, is_.expert_width});
  }

  void norm(const std::string& name, int width) { add(name + ".weight", Type::f32, {width}, 1, 0.1F); }

  // Its results are `gain` times as large as its inputs.
  void matrix(const std::string& name, Type type, const std::vector<int64_t>& shape, float gain = 1) {
    add(name + ".weight", type, shape, 0, gain / std::sqrt(static_cast<float>(shape.back())));
  }

  void add(const std::string& name, Type type, const std::vector<int64_t>& shape, float mean, float deviation) {
    const uint64_t start = random_() % kRunLength * type_info(type).block_bytes;
    tensors[prefix_ + name] = {type, shape, {run_of(type, mean, deviation), start}};
  }

  Dimensions is_;
  std::string prefix_;
  Type raised_ = Type::q4_k;  // of the matrices to which Q4_K_M gives more bits in half of the layers
  std::mt19937 random_;
};

}  // namespace

std::string ModelSize::describe() const {
  if (miniature) return "a miniature of 3 layers";
  return fmt::format("{} of {} layers", layers, kLayers) +
         (experts < kExperts ? fmt::format(" with {} of {} experts", experts, kExperts) : "");
}

ModelFiles benchmark_model(const ModelSize& size) {
  const Dimensions dimensions = dimensions_of(size);
  return {.path = "the benchmark model", .metadata = keys_of(dimensions), .tensors = TensorMaker(dimensions).tensors};
}

}  // namespace hone::doctor
