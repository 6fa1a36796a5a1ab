#pragma once

#include <string_view>
#include <utility>

#include "device/gpu.h"

namespace hone::gpu {

// Each with its name, as it follows "without". The cheapest to lose come first.
inline constexpr std::pair<bool Features::*, std::string_view> kFeatures[] = {
    {&Features::overlap, "overlapped launches"},     {&Features::recordings, "recordings"},
    {&Features::byte_dot, "integer dot products"},   {&Features::matrices, "its matrix unit"},
    {&Features::split_attention, "split attention"}, {&Features::halves, "16-bit arithmetic"}};

}  // namespace hone::gpu
