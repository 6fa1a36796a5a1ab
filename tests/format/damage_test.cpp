#include <gtest/gtest.h>

#include <random>

#include "format/model_files.h"
#include "hone/error.h"
#include "read_weights.h"
#include "scratch_folder.h"

namespace hone {
namespace {

// The parameter is a format, whose fuzzer's seed is a small valid model.
class Damage : public testing::TestWithParam<std::string> {
 protected:
  Damage() { replace_file(folder_ / "config.json", "{}"); }

  // Whatever opens must be readable in full. Any exception but an Error fails the test.
  bool opens(std::string_view contents) {
    replace_file(path_, contents);
    ModelFiles model;
    try {
      model = open_model_files(path_);
    } catch (const Error& error) {
      EXPECT_EQ(std::string_view(error.what()).find('\n'), std::string_view::npos) << error.what();
      return false;
    }
    for (const auto& [name, tensor] : model.tensors) read_weights(tensor);
    return true;
  }

  const std::string valid_ = read_file(std::filesystem::path(SEEDS) / GetParam() / "tiny");

 private:
  ScratchFolder folder_;
  std::filesystem::path path_ = folder_ / ("model." + GetParam());
};

TEST_P(Damage, EveryTruncationIsRefused) {
  ASSERT_TRUE(opens(valid_));
  for (size_t size = 0; size < valid_.size(); ++size) EXPECT_FALSE(opens(valid_.substr(0, size))) << size;
}

TEST_P(Damage, AChangedByteIsRefusedOrHarmless) {
  int refused = 0;
  for (size_t at = 0; at < valid_.size(); ++at) {
    for (const int change : {0x01, 0xff}) {
      std::string changed = valid_;
      changed[at] = static_cast<char>(changed[at] ^ change);
      refused += opens(changed) ? 0 : 1;
    }
  }
  EXPECT_GT(refused, 100);
}

INSTANTIATE_TEST_SUITE_P(Formats, Damage, testing::Values("gguf", "safetensors"));

// Kernels pack codes and factors into exactly the bits that a scheme declares.
TEST(Types, DecodersKeepToTheirSchemes) {
  std::mt19937 random(1);
  for (const TypeInfo& info : all_types()) {
    if (!info.quantised()) continue;
    const Scheme& scheme = info.scheme;
    ASSERT_TRUE(scheme.levels.empty() || scheme.levels.size() == size_t{1} << scheme.code_bits) << info.name;
    std::vector<std::byte> stored(info.block_bytes);
    unsigned codes = 0;
    unsigned factors = 0;
    for (int trial = 0; trial < 100; ++trial) {
      for (std::byte& byte : stored) byte = static_cast<std::byte>(random());
      Block block{};
      info.decode(stored.data(), block);
      for (const uint8_t code : block.codes) codes |= code;
      for (size_t g = 0; g < block.scales.size(); ++g) factors |= block.scales[g] | block.mins[g];
    }
    EXPECT_EQ(codes, (1U << scheme.code_bits) - 1) << info.name;
    EXPECT_EQ(factors, (1U << (scheme.factor_bits - (scheme.float_scales ? 1 : 0))) - 1) << info.name;
  }
}

}  // namespace
}  // namespace hone
