#pragma once

#include <string>

// For a process that another starts with run_process, to do work that may crash or hang.
namespace hone {

int process_id();

// From here on, this process and those that it starts end with `parent`, however that ends, or when run_process gives
// up on it. Ctrl-C is left to the parent, and a crash leaves no core dump and shows no dialog.
void tie_to_parent(int parent);

// Call before there are other threads.
void set_variable(const char* name, const std::string& value);

}  // namespace hone
