#include "base/log.h"

#include <spdlog/sinks/basic_file_sink.h>
#include <spdlog/sinks/stdout_sinks.h>

namespace hone {
namespace {

constexpr const char* kPattern = "%Y-%m-%d %T %v";

spdlog::logger make_logger(spdlog::sink_ptr sink) {
  spdlog::logger made("hone", std::move(sink));
  made.set_pattern(kPattern);
  made.flush_on(spdlog::level::debug);
  return made;
}

}  // namespace

// Not spdlog's default, which writes to standard output and belongs to the program that links Hone.
spdlog::logger& logger() {
  static spdlog::logger own = make_logger(std::make_shared<spdlog::sinks::stderr_sink_mt>());
  return own;
}

void log_to_file(const std::filesystem::path& path) {
  logger() = make_logger(std::make_shared<spdlog::sinks::basic_file_sink_mt>(path.string(), /*truncate=*/true));
}

void log_also_to(const std::filesystem::path& path) {
  logger()
      .sinks()
      .emplace_back(std::make_shared<spdlog::sinks::basic_file_sink_mt>(path.string()))
      ->set_pattern(kPattern);
}

}  // namespace hone
