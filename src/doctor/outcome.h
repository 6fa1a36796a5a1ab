#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>

namespace hone::doctor {

using Json = nlohmann::ordered_json;

// The most useful first.
enum class Step : uint8_t { devices, limits, operators, agreement, speed, kernels, tuning, threads };
NLOHMANN_JSON_SERIALIZE_ENUM(Step, {{Step::devices, "devices"},
                                    {Step::limits, "limits"},
                                    {Step::operators, "operators"},
                                    {Step::agreement, "agreement"},
                                    {Step::speed, "speed"},
                                    {Step::kernels, "kernels"},
                                    {Step::tuning, "tuning"},
                                    {Step::threads, "threads"}})

enum class Result : uint8_t {
  ok,
  failed,
  absent,      // there is no such device, which is no fault
  skipped,     // it cannot run on this machine
  unfinished,  // a later run will try it again
};
NLOHMANN_JSON_SERIALIZE_ENUM(Result, {{Result::ok, "ok"},
                                      {Result::failed, "failed"},
                                      {Result::absent, "absent"},
                                      {Result::skipped, "skipped"},
                                      {Result::unfinished, "unfinished"}})

// Of a Step or a Result.
template <class Enum>
std::string word(Enum value) {
  return Json(value).get<std::string>();
}

// What one row of the report is about.
struct Subject {
  std::string device;  // such as "cuda:0" or "cpu"; for Step::devices, an API or "cpu"
  Step step{};
  std::string part;     // an operator case, a depth or a number of threads; empty for a step of one part
  std::string without;  // for a retry of what has failed: a feature's name, kNoFeature or kEveryFeature

  bool operator==(const Subject&) const = default;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Subject, device, step, part, without)

constexpr const char* kNoFeature = "nothing";
constexpr const char* kEveryFeature = "everything";

// A row of the report.
struct Outcome {
  Result result = Result::ok;
  std::string detail;  // one line
  Json figures = Json::object();
  Subject subject;
  double seconds = 0;  // 0 until the part has ended
  // Of a failure.
  std::string output;        // the end of what its process wrote
  std::string source_file;   // the kernel's, by its name in the run's folder
  std::string compiler_log;  // likewise the kernel's, whole

  [[nodiscard]] bool ended() const { return seconds > 0; }
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Outcome, result, detail, figures, subject, seconds, output, source_file,
                                   compiler_log)

// Drivers' names and logs need not be UTF-8.
inline std::string to_text(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace hone::doctor
