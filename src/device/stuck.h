// The GPUs that it is no use opening again, such as one that still runs work which Hone gave up on.
// They are remembered for the whole process. Safe from any thread.
#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace hone::gpu {

// `key` tells the GPU from all others. It is stuck while `lasts` says so, or for good if there is no such function.
// What `lasts` holds is never destroyed.
void mark_stuck(std::string key, std::string message, std::function<bool()> lasts = {});

[[nodiscard]] bool is_stuck(std::string_view key);
// Throws Lost, with the message.
void require_not_stuck(std::string_view key);

}  // namespace hone::gpu
