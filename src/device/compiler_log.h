#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "hone/error.h"

namespace hone {

// A compiler has refused a kernel, crashed on it, not finished it or, on the CPU, made wrong code of it. The message is
// one line; the rest is for a report.
class CompileError : public Error {
 public:
  CompileError(const std::string& message, std::string_view source, std::string log)
      : Error(message), source(source), log(std::move(log)) {}

  std::string source;  // as the compiler got it: text, or SPIR-V for a Vulkan driver
  std::string log;     // all that the compiler wrote
};

// The first line of a compiler's log that holds `marker`, or else its first.
inline std::string_view first_error(std::string_view log, std::string_view marker = "error") {
  const size_t error = log.find(marker);
  if (error != std::string_view::npos) log.remove_prefix(log.rfind('\n', error) + 1);
  return log.substr(0, log.find_first_of("\r\n"));
}

}  // namespace hone
