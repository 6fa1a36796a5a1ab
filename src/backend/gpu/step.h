#pragma once

#include "backend/gpu/program.h"

namespace hone::gpu {

// Stages of the step that a program has begun, ready to run. It serves any later step of the same StepShape.
class Step {
 public:
  Step(const Program& program, std::span<const Stage* const> stages);

  void record();
  void run() const;

 private:
  // Launches, then perhaps work for the host.
  struct Segment {
    Submissions submissions;
    const Stage* host_stage = nullptr;
  };

  const Program& program_;
  std::vector<Segment> segments_;
};

}  // namespace hone::gpu
