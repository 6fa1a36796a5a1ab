#include "base/login.h"

#include <pwd.h>
#include <sys/utsname.h>
#include <unistd.h>

namespace hone {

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
