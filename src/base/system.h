#pragma once

#include <optional>
#include <string>

namespace hone {

// Such as "Linux 6.8.0 x86_64". It never holds the machine's own name.
std::string system_name();

// Each is empty if the system has none.
std::string user_name();
std::string host_name();

// Seconds that all processors together have spent working since the system started.
double busy_seconds();

bool on_battery();

// The cores' worth of time that this process is held to, rounded up, if it is held to any.
std::optional<int> cpu_quota();

// The kind of shared library that this system loads.
enum class BinaryFormat { elf, pe, mach_o };
BinaryFormat binary_format();

// A program's file name: on Windows, with ".exe".
inline std::string program_file(const std::string& name) {
  return binary_format() == BinaryFormat::pe ? name + ".exe" : name;
}

// Only the system can say which optional instructions an Arm CPU has.
struct ArmFeatures {
  bool dot_product = false;
  bool int8_matrix = false;
};
ArmFeatures arm_features();

}  // namespace hone
