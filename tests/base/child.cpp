// base_child MODE [ARGUMENTS]: a child process that behaves the same on every system.

#include <iostream>
#include <string_view>
#include <thread>

#include "base/console.h"
#include "base/files.h"
#include "base/memory.h"
#include "base/variables.h"

int main(int argc, char** argv) {
  hone::prepare_console();
  const std::string_view mode = argv[1];
  if (mode == "copy") {
    std::ios::sync_with_stdio(false);
    std::cout << std::cin.rdbuf() << std::flush;
    std::cerr << "warning\n";
    return 3;
  }
  if (mode == "list") {
    for (int i = 2; i < argc; ++i) std::cout << '[' << argv[i] << ']';
  }
  if (mode == "save") hone::replace_file(argv[3], hone::variable(argv[2]).value_or("unset"));
  if (mode == "lock") return hone::FileLock::attempt(argv[2]) ? 0 : 1;
  if (mode == "video") std::cout << hone::dedicated_video_memory(std::stoi(argv[2]), std::stoi(argv[3]));
  if (mode == "sleep") std::this_thread::sleep_for(std::chrono::minutes(1));
  return 0;
}
