#pragma once

#include <string>

namespace hone::doctor {

// `text` without the names of this user, this machine and its folders, and without UUIDs. A path keeps only its file's
// name, unless it is in one of Hone's own folders: "<cache>/kernels", "<folder>/libnvrtc.so.12".
std::string redact(std::string text);

}  // namespace hone::doctor
