#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "server/protocols.h"
#include "server/reply_writer.h"
#include "server/request_log.h"

namespace hone {

// A request's replies, on their way from the engine to a client. Destroying it cancels the work.
class Relay {
 public:
  // Submits them all, or throws.
  Relay(const RouteCall& call, Lease lease, Exchange exchange);

  // Gives the writers every event, and `send` all that they write. Nothing if every reply is complete.
  std::optional<ApiError> run(const HttpResponse::Send& send);

  [[nodiscard]] ReplyWriter& writer() const { return *writers_.front(); }
  [[nodiscard]] Json whole() const { return writer().join(writers_); }

 private:
  struct Running {
    Reply reply;
    std::optional<FinishReason> ended;
  };

  void submit(const Exchange& exchange, std::unique_ptr<ReplyWriter> writer);
  bool pump(const HttpResponse::Send& send);
  bool advance(size_t index, std::chrono::milliseconds wait);
  [[nodiscard]] std::string written() const;

  std::shared_ptr<RequestRecord> record_;
  std::function<bool()> abandoned_;
  std::chrono::milliseconds keep_alive_;
  Lease lease_;
  std::vector<Running> replies_;
  ReplyWriter::Writers writers_;  // one for each
};

}  // namespace hone
