#pragma once

#include <optional>
#include <string>

#include "cli/model_arguments.h"

namespace hone {

// What scripts written for llama-server pass, in Hone's terms.
class LlamaServerFlags {
 public:
  void declare(Arguments& arguments, ModelArguments& model);
  // Those that mean something only together.
  void apply(ModelArguments& model) const;

 private:
  std::string file_;
  std::optional<CacheType> keys_;
  std::optional<CacheType> values_;
};

}  // namespace hone
