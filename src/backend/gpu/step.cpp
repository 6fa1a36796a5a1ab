#include "backend/gpu/step.h"

#include <algorithm>

namespace hone::gpu {

Step::Step(const Program& program, std::span<const Stage* const> stages) : program_(program) {
  for (auto first = stages.begin(); first != stages.end();) {
    const auto last = std::find_if(first, stages.end(), [](const Stage* stage) { return !stage->kernel; });
    Segment segment{Submissions(program.device())};
    for (const Work& work : program.work({first, last})) segment.submissions.add(work);
    first = last;
    if (first != stages.end()) segment.host_stage = *first++;
    segments_.push_back(std::move(segment));
  }
}

void Step::record() {
  for (Segment& segment : segments_) segment.submissions.record();
}

void Step::run() const {
  for (const Segment& segment : segments_) {
    segment.submissions.run();
    if (segment.host_stage != nullptr) program_.compute_on_host(*segment.host_stage);
  }
}

}  // namespace hone::gpu
