#pragma once

#include "server/app/chats.h"
#include "server/host.h"

namespace hone::app {

struct ChatPrompt {
  Request request;
  int left_out = 0;  // of the branch's first messages, for want of context
};

// What has a model answer one of a chat's questions, with the options for all chats. A branch that has outgrown the
// context loses its oldest messages, and a question that was itself too long is passed over.
ChatPrompt prompt_for(const Chat& chat, int question, const Lease& lease);

}  // namespace hone::app
