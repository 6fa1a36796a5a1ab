#pragma once

#include <map>
#include <string>

namespace hone::doctor {

// The bytes of a .tar.gz of files, given by their names, each under 100 bytes. Nobody owns them.
std::string tar_gz(const std::map<std::string, std::string>& files);

}  // namespace hone::doctor
