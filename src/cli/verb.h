#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "cli/arguments.h"

namespace hone {

constexpr std::string_view kProgramSummary = "Runs language models with kernels compiled and tuned for this machine.";

// One of the program's commands.
class Verb {
 public:
  virtual ~Verb() = default;
  virtual void declare(Arguments& arguments) = 0;
  // Takes out of `words` what another program's users would type, and returns it in the verb's own terms. `program`
  // is the name by which this one was run.
  virtual std::vector<Given> translate(std::vector<std::string>& /*words*/, const Arguments& /*arguments*/,
                                       std::string_view /*program*/) {
    return {};
  }
  // Returns the exit status. What it throws becomes a one-line error.
  virtual int run() = 0;
};

struct VerbEntry {
  std::string_view name;
  std::string_view summary;
  std::unique_ptr<Verb> (*make)();
};

// Parses the command line, runs the verb that it names and returns the exit status: 2 for a wrong
// command line, 1 for any other error.
int run_command_line(std::span<const VerbEntry> verbs, int argc, char** argv);

// A verb is one file, which defines `make_NAME`, and one line in verbs.def.
#define HONE_VERB(name, summary) std::unique_ptr<Verb> make_##name();
#include "cli/verbs.def"
#undef HONE_VERB

inline constexpr VerbEntry kVerbs[] = {
#define HONE_VERB(name, summary) {#name, summary, make_##name},
#include "cli/verbs.def"
#undef HONE_VERB
};

}  // namespace hone
