#pragma once

#include <vector>

#include "doctor/agenda.h"
#include "doctor/supervisor.h"
#include "place/choice.h"

namespace hone::doctor {

// The devices that a run tests.
struct Roster {
  std::vector<Outcome> listings;  // of the CPU and each API that was asked for
  std::vector<TestedDevice> devices;
  Json descriptions = Json::array();  // of the GPUs among them, with nothing personal
  Journal::Conditions conditions;
};

// Lists each API's devices in a worker of its own, since a driver can crash even in that. What `choice` names and is
// not there is a failure.
Roster list_roster(const DeviceChoice& choice, Supervisor supervisor, double seconds);

}  // namespace hone::doctor
