#pragma once

#include <map>
#include <span>
#include <string>

#include "graph/matrix.h"
#include "hone/options.h"

namespace hone {

// The type that each of a model's matrices gets, by name. Those that stay as they are have no entry.
std::map<std::string, Type> quantization_mix(std::span<const Matrix* const> matrices, Quantization quantization);

}  // namespace hone
