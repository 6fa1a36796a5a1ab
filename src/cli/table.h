#pragma once

#include <string>
#include <vector>

namespace hone {

using Table = std::vector<std::vector<std::string>>;

// In aligned columns, on standard output.
void print_table(const Table& rows);

}  // namespace hone
