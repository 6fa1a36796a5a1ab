#include "device/cuda/nvrtc.h"

#include <gmock/gmock.h>

#include <map>

#include "base/files.h"
#include "device/cuda/nvrtc_search.h"
#include "device/errors.h"
#include "scratch_folder.h"

namespace hone::gpu::cuda {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::StartsWith;
using testing::Throws;
using testing::ThrowsMessage;

constexpr const char* kSo12 = "libnvrtc.so.12";
constexpr const char* kSo13 = "libnvrtc.so.13";
constexpr const char* kDll12 = "nvrtc64_120_0.dll";
constexpr const char* kDll13 = "nvrtc64_130_0.dll";

class NvrtcSearch : public testing::Test {
 protected:
  fs::path install(const std::string& folder, const char* name) {
    replace_file(root_ / folder / name, "");
    return root_ / folder / name;
  }

  std::string at(const std::string& folder) { return (root_ / folder).string(); }

  std::vector<fs::path> find(BinaryFormat format) {
    return find_nvrtc({format, root_ / "hone", root_.path(), [&](const char* name) {
                         return variables_.contains(name) ? std::optional(variables_[name]) : std::nullopt;
                       }});
  }

  ScratchFolder root_;
  std::map<std::string, std::string> variables_;
};

TEST_F(NvrtcSearch, FindsToolkitsAndPackagesOnWindows) {
  variables_ = {{"CUDA_PATH", at("Program Files/NVIDIA GPU Computing Toolkit/CUDA/v12.4")},
                {"CONDA_PREFIX", at("conda")},
                {"PATH", "\"" + at("on path") + "\";;" + at("venv/Scripts/") + ";" + at("Python312")},
                {"ProgramFiles", at("Program Files")},
                {"APPDATA", at("Roaming")},
                {"LOCALAPPDATA", at("Local")}};
  const std::vector<fs::path> expected = {
      install("hone/lib", kDll12),
      kDll13,
      kDll12,
      install("Program Files/NVIDIA GPU Computing Toolkit/CUDA/v12.4/bin", kDll12),
      install("conda/Library/bin", kDll12),
      install("on path", kDll13),
      install("venv/Lib/site-packages/nvidia/cu13/bin/x86_64", kDll13),
      install("Python312/Lib/site-packages/torch/lib", kDll12),
      install("Program Files/NVIDIA GPU Computing Toolkit/CUDA/v13.0/bin/x64", kDll13),
      install("Program Files/NVIDIA GPU Computing Toolkit/CUDA/v12.9/bin", kDll12),
      install("Roaming/Python/Python313/site-packages/nvidia/cuda_nvrtc/bin", kDll12),
      install("Local/Programs/Python/Python39/Lib/site-packages/nvidia/cuda_nvrtc/bin", kDll12)};
  EXPECT_EQ(find(BinaryFormat::pe), expected);
}

TEST_F(NvrtcSearch, FindsToolkitsAndPackagesOnLinux) {
  if (binary_format() == BinaryFormat::pe) GTEST_SKIP() << "a colon cannot separate this system's paths";
  variables_ = {{"CUDA_HOME", at("toolkit")},  {"VIRTUAL_ENV", at("venv")},
                {"CONDA_PREFIX", at("conda")}, {"PATH", at("usr/sbin") + ":" + at("miniforge/bin")},
                {"HOME", at("home")},          {"PYTHONPATH", at("target")}};
  const std::vector<fs::path> expected = {
      install("hone/lib", kSo12),
      kSo13,
      kSo12,
      install("toolkit/lib64", kSo12),
      install("venv/lib/python3.12/site-packages/nvidia/cu13/lib", kSo13),
      install("venv/lib/python3.12/site-packages/nvidia/cuda_nvrtc/lib", kSo12),
      install("conda/lib", kSo12),
      install("miniforge/lib/python3.13/site-packages/nvidia/cu13/lib", kSo13),
      install("usr/local/cuda-13.0/lib64", kSo13),
      install("usr/local/cuda-12.9/lib64", kSo12),
      install("home/.local/lib/python3.11/site-packages/nvidia/cuda_nvrtc/lib", kSo12),
      install("home/.local/lib/python3.9/site-packages/nvidia/cuda_nvrtc/lib", kSo12),
      install("usr/local/lib/python3.12/dist-packages/nvidia/cu13/lib", kSo13),
      install("usr/lib64/python3.12/site-packages/nvidia/cu13/lib", kSo13),
      install("target/nvidia/cu13/lib", kSo13)};
  fs::create_directory_symlink("lib", root_ / "venv/lib64");  // as Python makes it
  EXPECT_EQ(find(BinaryFormat::elf), expected);
}

TEST_F(NvrtcSearch, NeverLooksInTheCurrentFolder) {
  install("download", kDll12);
  install("download/bin", kDll12);
  variables_ = {{"PATH", ".;;bin;"}, {"CUDA_PATH", "."}};
  const fs::path before = fs::current_path();
  fs::current_path(root_ / "download");
  EXPECT_THAT(find(BinaryFormat::pe), ElementsAre(kDll13, kDll12));
  fs::current_path(before);
}

fs::path stub(const std::string& version) {
  const bool dll = binary_format() == BinaryFormat::pe;
  return fs::absolute(HONE_STUBS) / version /
         (version.starts_with("13") ? (dll ? kDll13 : kSo13) : (dll ? kDll12 : kSo12));
}

TEST(Nvrtc, IsTheFirstThatKnowsTheCardAndSuitsTheDriver) {
  const fs::path all[] = {"absent", stub("12.4"), stub("13.0"), stub("12.9")};
  const auto chosen = [&](int driver, int architecture) { return Nvrtc::open(all, driver, architecture).identity(); };
  EXPECT_THAT(chosen(13, 90), StartsWith("NVRTC 12.4"));
  EXPECT_THAT(chosen(13, 120), StartsWith("NVRTC 13.0"));
  EXPECT_THAT(chosen(12, 120), StartsWith("NVRTC 12.9"));
  EXPECT_THAT(chosen(12, 110), StartsWith("NVRTC 12.4"));
}

TEST(Nvrtc, SaysWhatToInstall) {
  const ScratchFolder folder;
  replace_file(folder / kSo12, "damaged");
  const auto says = [](const char* words) { return ThrowsMessage<Error>(HasSubstr(words)); };
  EXPECT_THAT([&] { Nvrtc::open({{folder / kSo12}}, 12); }, says("missing; run `pip install nvidia-cuda-nvrtc-cu12`"));
  EXPECT_THAT([] { Nvrtc::open({}, 13); }, says("missing; run `pip install \"nvidia-cuda-nvrtc==13.*\"`"));
  EXPECT_THAT([] { Nvrtc::open({{stub("13.0")}}, 12); },
              says("too new for the driver; run `pip install nvidia-cuda-nvrtc-cu12`"));
}

TEST(Nvrtc, GivesACubinOrElsePtxByteForByte) {
  const Nvrtc nvrtc = Nvrtc::open({{stub("12.4")}}, 12);
  const Nvrtc::Compiled compiled = nvrtc.compile(" \n\r\n\x1a.", 90);
  EXPECT_EQ(compiled.image, "sm_90 \n\r\n\x1a.");
  EXPECT_EQ(compiled.log, "32 registers");
  EXPECT_EQ(nvrtc.compile("", 120).image, "compute_90");
}

TEST(Nvrtc, FailsAndCrashesWithoutEndingThisProcess) {
  const Nvrtc nvrtc = Nvrtc::open({{stub("12.9")}}, 12);
  EXPECT_THAT([&] { (void)nvrtc.compile("wrong", 90); },
              AllOf(ThrowsMessage<CompileError>(testing::EndsWith("kernel: an error")),
                    Throws<CompileError>(Field(&CompileError::log, "a warning\nan error\nanother error\n"))));
  EXPECT_THAT([&] { (void)nvrtc.compile("crash", 90); },
              AllOf(ThrowsMessage<CompileError>(HasSubstr("NVRTC 12.9 crashed")),
                    Throws<CompileError>(Field(&CompileError::source, "crash"))));
}

}  // namespace
}  // namespace hone::gpu::cuda
