// app.sqlite, and what the routes that write to it share.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "server/app/database.h"
#include "server/json.h"

namespace hone::app {

// How often to look for what another server has written.
constexpr std::chrono::seconds kStoreInterval{10};

Transaction begin_transaction();

// The theme, and the options for all chats.
Json read_settings();

// Keeps what `hone tune --json` said of a model.
void save_tuning(const std::string& model, const std::string& report);

int64_t now_ms();  // since 1970

// Refuses a text of more bytes.
std::string text_within(const Field& field, size_t most);

}  // namespace hone::app
