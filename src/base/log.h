#pragma once

#include <spdlog/logger.h>

#include <filesystem>

namespace hone {

// Writes to standard error. It holds no prompt unless the user asks for that, and never a reply.
spdlog::logger& logger();

// Call these before any other thread may log. The second adds to its file, and keeps standard error.
void log_to_file(const std::filesystem::path& path);
void log_also_to(const std::filesystem::path& path);

}  // namespace hone
