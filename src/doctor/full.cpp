#include "doctor/full.h"

#include <algorithm>
#include <atomic>

#include "base/fail.h"
#include "base/files.h"
#include "base/folders.h"
#include "base/hash.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/signals.h"
#include "base/system.h"
#include "base/topology.h"
#include "base/typed.h"
#include "doctor/archive.h"

namespace hone::doctor {
namespace {

namespace fs = std::filesystem;

// Kernels and the archive take far less.
constexpr size_t kLeastDiskBytes = 256 * kMiB;

void require_disk_room(const fs::path& folder) {
  std::error_code unknown;
  const uintmax_t free = fs::space(folder, unknown).available;
  if (free < kLeastDiskBytes) {
    fail("the disk of {} has only {} free; make room for {}", folder.string(), format_bytes(free),
         format_bytes(kLeastDiskBytes));
  }
}

// The archive is put in place by renaming, which would replace a link, a device or a read-only file.
fs::path writable_output(const fs::path& given) {
  std::error_code error;
  fs::path path = fs::weakly_canonical(fs::absolute(given, error), error);
  if (error) fail("cannot write {}: {}", given.string(), error.message());
  const fs::file_status status = fs::status(path, error);
  if (!path.has_filename() || (fs::exists(status) && !fs::is_regular_file(status))) {
    fail("cannot write {}: --output must name a file, such as report.tar.gz", given.string());
  }
  if (fs::exists(status) && (status.permissions() & fs::perms::owner_write) == fs::perms::none) {
    fail("cannot write {}: it is read-only", given.string());
  }
  const fs::path probe = unique_name(path, "");
  replace_file(probe, "");
  fs::remove(probe);
  require_disk_room(path.parent_path());
  return path;
}

FileLock lock_doctor(const fs::path& path) {
  std::optional<FileLock> lock = FileLock::attempt(path);
  if (!lock) fail("another `hone doctor --full` is running; wait for it, since each would spoil the other's timings");
  return std::move(*lock);
}

// A home folder may be shared by several machines, and two builds may have one version.
Journal::Conditions conditions_of(const FullOptions& options, Journal::Conditions devices) {
  const std::string machine = fmt::format("{} {} {} {} {}", host_name(), system_name(), topology().cpu,
                                          topology().cores, system_memory().total / kGiB);
  devices.insert({{"program", digest(read_file(executable_path())).hex()},
                  {"machine", digest(machine).hex()},
                  {"choice", lower_without_spaces(options.device)}});
  return devices;
}

void write_archive(const fs::path& path, const Report& report) {
  std::map<std::string, std::string> files;
  for (auto& [name, contents] : report.files()) files["hone-doctor/" + name] = std::move(contents);
  replace_file(path, tar_gz(files));
}

// A card that could not be listed this time may have parts left.
bool all_listed(const Roster& roster, const Journal& journal) {
  const auto listed = [&](const Outcome& outcome) {
    return std::ranges::count(roster.devices, outcome.subject.device, &TestedDevice::label) > 0;
  };
  return std::ranges::count(roster.listings, Result::unfinished, &Outcome::result) == 0 &&
         std::ranges::all_of(journal.outcomes(), listed);
}

// Cases that pass are too many to show.
bool is_news(const Outcome& outcome) {
  const Subject& subject = outcome.subject;
  return outcome.ended() &&
         (subject.step != Step::operators || outcome.result != Result::ok || !subject.without.empty());
}

}  // namespace

FullResult run_full(const FullOptions& options) {
  const Deadline deadline(options.seconds);
  const DeviceChoice choice = parse_devices(options.device);
  const fs::path output = writable_output(options.output);
  const fs::path folder = cache_folder() / "doctor";
  const FileLock lock = lock_doctor(cache_folder() / "doctor.lock");
  require_disk_room(cache_folder());
  if (options.restart) fs::remove_all(folder);

  Interrupts interrupts;
  std::atomic<bool> interrupted = false;
  Supervisor supervisor{.command = options.worker, .folder = folder, .interrupted = [&] {
                          if (interrupts.take() != Interrupts::Kind::none) interrupted = true;
                          return interrupted.load();
                        }};
  const Roster roster = list_roster(choice, supervisor, options.seconds / 2);
  for (const Outcome& listing : roster.listings) options.progress(describe(listing));

  Journal journal(folder, conditions_of(options, roster.conditions));
  if (!journal.outcomes().empty()) options.progress("Going on with an unfinished test; --restart would start afresh");
  supervisor.record = [&](const Outcome& outcome) {
    const std::optional<Outcome> earlier = journal.find(outcome.subject);
    journal.record(outcome);
    if (is_news(outcome) && (!earlier || earlier->detail != outcome.detail)) options.progress(describe(outcome));
  };

  // The archive is kept up to date, in case this process is killed.
  Agenda agenda(roster.devices, journal);
  write_archive(output, Report(roster, journal, false));
  while (!supervisor.interrupted()) {
    const std::optional<Assignment> next = agenda.next(deadline.left());
    if (!next) break;
    if (next->job.step == Step::operators && next->job.without.empty()) {
      options.progress(fmt::format("{:10} {:8} operators {} cases to go, in about {:.0f} s", "testing",
                                   next->job.device, next->job.parts.size(), next->job.seconds));
    }
    supervisor.run(*next);
    write_archive(output, Report(roster, journal, false));
  }

  const bool finished = agenda.finished() && all_listed(roster, journal);
  FullResult result{Report(roster, journal, finished), interrupted};
  write_archive(output, result.report);
  if (std::error_code ignored; finished) fs::remove_all(folder, ignored);
  return result;
}

}  // namespace hone::doctor
