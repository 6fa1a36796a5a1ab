#pragma once

#include "text/delimited_arguments.h"

namespace hone {

// Turns the keyword arguments of a call in Python into JSON as they come, from after the opening parenthesis. Whatever
// comes, the result is valid.
class PythonArguments {
 public:
  explicit PythonArguments(const Signature* tool = nullptr) : arguments_(tool) {}

  // Each returns the next piece of JSON.
  std::string read(std::string_view character);
  std::string close_all() { return arguments_.close_all(); }

  [[nodiscard]] bool in_string() const { return arguments_.in_string(); }
  [[nodiscard]] bool complete() const { return arguments_.complete(); }

 private:
  std::string read_escaped(std::string_view character);

  DelimitedArguments arguments_;
  char quote_ = 0;      // that opened the latest string
  std::string escape_;  // so far, from its backslash on
};

}  // namespace hone
