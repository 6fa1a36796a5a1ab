#include "backend/cpu/kernels/kernel.h"

#include <fmt/core.h>

namespace hone::cpu {

std::string instance_text(std::string_view file, std::string_view constants, std::string_view type,
                          std::string_view arguments) {
  return fmt::format(R"(#include "{}"
using namespace hone::simd;
{}
HONE_EXPORT void hone_kernel(const void* call, int first, int last) {{
  {}::run(*static_cast<const {}*>(call), first, last);
}}
)",
                     file, constants, type, arguments);
}

}  // namespace hone::cpu
