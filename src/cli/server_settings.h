#pragma once

#include <memory>

#include "cli/model_arguments.h"
#include "server/settings.h"

namespace hone {

// settings.toml as a server sees it, under the flags that `flags` was read from.
std::shared_ptr<const ServerSettings> settings_under(const ModelArguments& flags);

}  // namespace hone
