// The operator suite of doctor/operators, on every back end.
// Tests are named like Quick/Operators.Agree/Cuda_MatmulQ6_K.

#include <gtest/gtest.h>

#include "doctor/operators/run.h"
#include "gpu/cards.h"

namespace hone::doctor {
namespace {

struct Trial {
  std::string back_end;
  const OperatorCase* what;

  friend std::ostream& operator<<(std::ostream& out, const Trial& trial) {
    return out << trial.back_end << "_" << trial.what->name;
  }
};

class Operators : public testing::TestWithParam<Trial> {};

TEST_P(Operators, Agree) {
  std::shared_ptr<gpu::Device> card;
  if (GetParam().back_end != "Cpu") {
    OPEN_OR_SKIP(card, GetParam().back_end);
  }
  const Deviation worst = run_case(*GetParam().what, card);
  EXPECT_TRUE(worst.passed()) << "off by " << worst.error << " at " << worst.where;
  RecordProperty("worst", testing::PrintToString(worst.error / worst.tolerance));
}

auto trials(bool quick) {
  std::vector<Trial> all;
  for (const char* back_end : {"Cpu", "Emulated", "Cuda", "Vulkan", "Baseline", "MetalDouble", "Metal"}) {
    for (const OperatorCase& test : operator_cases()) {
      if (test.quick == quick) all.push_back({back_end, &test});
    }
  }
  return testing::ValuesIn(all);
}

INSTANTIATE_TEST_SUITE_P(Quick, Operators, trials(true), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Full, Operators, trials(false), testing::PrintToStringParamName());

}  // namespace
}  // namespace hone::doctor
