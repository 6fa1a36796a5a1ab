#pragma once

#include <vector>

#include "cli/model_arguments.h"

namespace hone {

// Loads the model, and chats until the user leaves. The images go with the first message.
void chat_in_terminal(ModelArguments model, std::vector<Image> images);

}  // namespace hone
