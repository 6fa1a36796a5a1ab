#include "server/app/database.h"

#include <sqlite3.h>

#include "base/fail.h"
#include "base/files.h"

namespace hone::app {

namespace fs = std::filesystem;

Transaction::Transaction(fs::path path, std::span<const char* const> migrations)
    : path_(std::move(path)), connection_(nullptr, sqlite3_close) {
  constexpr int kTimeoutMilliseconds = 30'000;
  make_folders(path_.parent_path());
  sqlite3* connection = nullptr;
  const int status = sqlite3_open(reinterpret_cast<const char*>(path_.u8string().c_str()), &connection);
  connection_.reset(connection);
  check(status);
  sqlite3_busy_timeout(connection, kTimeoutMilliseconds);
  script("PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON; BEGIN IMMEDIATE");
  migrate(migrations);
}

void Transaction::migrate(std::span<const char* const> migrations) {
  const auto version = static_cast<size_t>(std::stoll(run("PRAGMA user_version").at(0).at(0)));
  if (version > migrations.size()) {
    fail("{} is from a newer Hone (schema version {}, where this one reads up to {}); update Hone", path_.string(),
         version, migrations.size());
  }
  if (version == migrations.size()) return;
  if (version == 0) fs::permissions(path_, fs::perms::owner_read | fs::perms::owner_write);
  for (const char* migration : migrations.subspan(version)) script(migration);
  script(fmt::format("PRAGMA user_version = {}", migrations.size()).c_str());
}

std::vector<Transaction::Row> Transaction::run(const char* sql, std::initializer_list<Value> values) {
  sqlite3_stmt* statement = nullptr;
  check(sqlite3_prepare_v2(connection_.get(), sql, -1, &statement, nullptr));
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> owner(statement, sqlite3_finalize);
  for (int index = 1; const Value& value : values) {
    const auto* text = std::get_if<std::string_view>(&value);
    check(text != nullptr ? sqlite3_bind_text64(statement, index, text->empty() ? "" : text->data(), text->size(),
                                                SQLITE_STATIC, SQLITE_UTF8)
                          : sqlite3_bind_int64(statement, index, std::get<int64_t>(value)));
    ++index;
  }

  std::vector<Row> rows;
  int status = SQLITE_OK;
  while ((status = sqlite3_step(statement)) == SQLITE_ROW) {
    Row& row = rows.emplace_back(sqlite3_column_count(statement));
    for (int column = 0; column < std::ssize(row); ++column) {
      const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(statement, column));
      if (text != nullptr) row[column].assign(text, sqlite3_column_bytes(statement, column));
    }
  }
  if (status != SQLITE_DONE) check(status);
  return rows;
}

void Transaction::script(const char* sql) { check(sqlite3_exec(connection_.get(), sql, nullptr, nullptr, nullptr)); }

void Transaction::check(int status) const {
  if (status == SQLITE_OK) return;
  const bool damaged = status == SQLITE_CORRUPT || status == SQLITE_NOTADB;
  fail("cannot use {}: {}; {}", path_.string(), sqlite3_errmsg(connection_.get()),
       damaged ? "restore it from a backup, or move it away to start afresh" : "nothing saved in it was lost");
}

}  // namespace hone::app
