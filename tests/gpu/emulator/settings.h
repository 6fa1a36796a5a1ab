// Tests shape the emulator through HONE_EMULATOR_* variables, so that they can do so for another program.
// docs/emulator.md lists them.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>
#include <string_view>

namespace emulator {

inline int setting(const std::string& name, int usual) {
  const char* text = std::getenv(("HONE_EMULATOR_" + name).c_str());
  return text == nullptr ? usual : std::atoi(text);
}

inline std::string planted_bug() {
  const char* text = std::getenv("HONE_EMULATOR_PLANT");
  return text == nullptr ? "" : text;
}

inline bool fails_with(std::string_view fault) {
  const char* path = std::getenv("HONE_EMULATOR_FAULT");
  std::string word;
  return path != nullptr && std::ifstream(path) >> word && word == fault;
}

// Whether a launch that starts now loses the device.
inline bool loses_device() {
  return fails_with("lost") || (fails_with("lost-once") && std::remove(std::getenv("HONE_EMULATOR_FAULT")) == 0);
}

// A kernel's source as a faulty compiler takes it. Under `split`, attention merges only the first split of a token.
inline std::string miscompiled(std::string source) {
  constexpr std::string_view kSplits = "token.splits";
  for (size_t at = 0; fails_with("split") && (at = source.find(kSplits, at)) != std::string::npos;) {
    source.replace(at, kSplits.size(), "1");
  }
  return source;
}

}  // namespace emulator
