#pragma once

#include <string>
#include <vector>

#include "cli/arguments.h"
#include "cli/llama_flag_table.h"

namespace hone {

// What a script written for llama-server says, in Hone's terms.
struct LlamaFlags {
  std::vector<Given> given;
  std::vector<std::string> notes;  // for the log
};

// Reads llama-server's variables, and takes its flags out of `words`, leaving those that only `own` has. Throws for
// one that is refused. Commas part the keys and the aliases only `as_llama_server`, since Hone's own may hold one.
LlamaFlags read_llama_flags(std::vector<std::string>& words, const Arguments& own, bool as_llama_server);

// Of a flag that is only another name for one of Hone's; else empty. Neither has its dashes.
std::string own_name_of_llama_flag(const std::string& name);

}  // namespace hone
