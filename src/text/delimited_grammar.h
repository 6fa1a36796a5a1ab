#pragma once

#include <string>

#include "text/lark.h"
#include "text/signature.h"

namespace hone {

// Adds the rules for a tool's arguments in the delimited syntax or, with no quote, in Python's, with names that begin
// with `name`, and returns how to refer to them. The grammar library follows schemas only in JSON itself. Throws Error
// if the tool is strict, and its schema says more than these rules can.
std::string delimited_arguments(const Signature& tool, const Marker& quote, const std::string& name,
                                lark::Rules& rules);

}  // namespace hone
