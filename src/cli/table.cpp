#include "cli/table.h"

#include <fmt/format.h>

#include <algorithm>

#include "text/characters.h"

namespace hone {

void print_table(const Table& rows) {
  std::vector<size_t> widths(rows[0].size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) line += fmt::format("{:{}}  ", printable(row[i]), widths[i]);
    fmt::println("{}", line.erase(line.find_last_not_of(' ') + 1));
  }
}

}  // namespace hone
