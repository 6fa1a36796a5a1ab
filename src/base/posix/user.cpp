#include <pwd.h>
#include <unistd.h>

#include <sys/utsname.h>
#include "base/fail.h"
#include "base/folders.h"
#include "base/system.h"
#include "base/variables.h"

namespace hone {

std::filesystem::path home_folder() {
  if (const auto home = variable("HOME")) return *home;
  if (const passwd* user = getpwuid(getuid())) return user->pw_dir;
  fail("cannot find the home folder; set HOME");
}

std::filesystem::path program_folder(const std::string& name) { return home_folder() / ("." + name); }

std::string user_name() {
  const passwd* user = getpwuid(getuid());
  return user != nullptr ? user->pw_name : "";
}

std::string host_name() {
  utsname names{};
  uname(&names);
  return names.nodename;
}

}  // namespace hone
