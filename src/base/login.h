#pragma once

#include <string>

namespace hone {

// Each is empty if the system has none.
std::string user_name();
std::string host_name();

}  // namespace hone
