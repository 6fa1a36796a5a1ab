#pragma once

#include "library/resolve.h"

namespace hone {

// Shows downloads on standard error: a bar on a terminal, a line for each file anywhere else.
// The bar is erased when the result is destroyed.
OnProgress download_bar();

}  // namespace hone
