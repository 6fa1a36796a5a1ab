#pragma once

#include <string>
#include <vector>

#include "server/host.h"

namespace hone {

// The sum of two models' statuses. Each may take all that the system can spare, so the budget is the larger of the two.
// The disk's size and limit are common to both.
Status combined(Status status, const Status& other);

// The bodies of GET /status and GET /metrics.
std::string status_json(const Status& status, const std::vector<HostedModel>& models);
std::string prometheus_text(const Status& status);

}  // namespace hone
