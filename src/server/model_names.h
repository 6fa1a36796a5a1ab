// What the `model` of a request means to a server of several models.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "hone/error.h"

namespace hone {

// A name that no model here has. The message gives the nearest of `names`.
class UnknownModel : public InvalidRequest {
 public:
  UnknownModel(std::string_view name, std::span<const std::string> names);
  // With the names of the models on this machine.
  explicit UnknownModel(std::string_view name);
};

// No name, "default", or the name of a model that only its maker hosts, which agents send unasked.
bool stands_for_default(std::string_view name);

}  // namespace hone
