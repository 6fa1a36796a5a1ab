#include "base/worker.h"

#include <cstdlib>

#include "base/windows/calls.h"

namespace hone {

int process_id() { return static_cast<int>(GetCurrentProcessId()); }

// run_process has already put it in a job that ends with the parent, and on a console of its own.
void tie_to_parent(int /*parent*/) { SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX); }

void set_variable(const char* name, const std::string& value) { _putenv_s(name, value.c_str()); }

}  // namespace hone
