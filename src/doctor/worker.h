#pragma once

#include <string>

namespace hone::doctor {

// The whole of a worker process. `job` is a Job, in JSON. It stops at the first part that fails, since a device may be
// of no use after that.
void work(const std::string& job);

}  // namespace hone::doctor
