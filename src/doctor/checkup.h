#pragma once

#include <functional>
#include <string>

#include "place/choice.h"

namespace hone::doctor {

struct Finding {
  enum class Result { ok, absent, failed };  // what is absent is not needed
  Result result = Result::ok;
  std::string subject;
  std::string detail;  // one line, with none of the user's folders in it
};

// Tries the compiler and the cache, then runs a made-up model on each chosen device. It needs no download.
void check_up(const DeviceChoice& choice, const std::function<void(const Finding&)>& report);

// Compiles and calls a function, and returns the compiler's version. Throws if that fails.
std::string check_compiler();

}  // namespace hone::doctor
