#include "base/login.h"

#include "base/variables.h"

namespace hone {

std::string user_name() { return variable("USERNAME").value_or(""); }
std::string host_name() { return variable("COMPUTERNAME").value_or(""); }

}  // namespace hone
