// The only file that includes CLI11, which is slow to compile.

#include <CLI/CLI.hpp>
#include <cstdio>
#include <filesystem>

#include "cli/arguments.h"
#include "cli/verb.h"
#include "text/characters.h"

namespace hone {
namespace {

using Argument = Arguments::Argument;

// Such as "-ngl", which CLI11 would take for "-n -g -l".
bool is_irregular(const std::string& name) { return name.size() > 2 && name[0] == '-' && name[1] != '-'; }

// Respells the irregular names among `words`.
void regularise(const Arguments& arguments, std::vector<std::string>& words) {
  for (const Argument& argument : arguments.all()) {
    const std::vector<std::string> names = argument.spellings();
    for (const std::string& name : names) {
      if (is_irregular(name)) std::ranges::replace(words, name, names.back());
    }
  }
}

void add(CLI::App& command, Argument argument) {
  const std::vector<std::string> names = argument.spellings();
  argument.names.clear();
  for (const std::string& name : names) {
    if (is_irregular(name)) {
      argument.help += fmt::format(" (also {})", name);
    } else {
      argument.names += (argument.names.empty() ? "" : ",") + name;
    }
  }
  if (argument.values == Argument::Count::none) {
    command.add_flag_callback(argument.names, [argument] { argument.take(""); }, argument.help);
    return;
  }
  const auto take_each = [argument](const CLI::results_t& values) {
    for (const std::string& value : values) {
      try {
        argument.take(value);
      } catch (const Error& error) {
        const std::string name = argument.names.substr(argument.names.rfind(',') + 1);
        throw CLI::ValidationError(fmt::format("{} '{}'", name, value), error.what());
      }
    }
    return true;
  };
  CLI::Option* option = command.add_option(argument.names, take_each, argument.help);
  option->type_name(argument.placeholder)->required(argument.required);
  if (argument.values == Argument::Count::one) {
    option->take_last();
  } else if (argument.values == Argument::Count::maybe) {
    option->expected(0, 1)->take_last();
  } else if (option->get_positional()) {
    option->expected(1, -1)->allow_extra_args();
  } else {
    option->take_all();
  }
}

// Gives the words after "--" to a positional list as they are: CLI11 would split one that looks like "[a,b]".
void pass_on(const Arguments& arguments, std::vector<std::string>& words) {
  const auto dashes = std::ranges::find(words, "--");
  for (const Argument& argument : arguments.all()) {
    if (dashes == words.end() || argument.values != Argument::Count::many || !argument.positional()) continue;
    std::for_each(dashes + 1, words.end(), argument.take);
    words.erase(dashes, words.end());
    return;
  }
}

void report(std::string_view message) {
  std::string line = printable(message);
  std::ranges::replace(line, '\n', ' ');
  fmt::print(stderr, "hone: {}\n", line);
}

}  // namespace

int run_command_line(std::span<const VerbEntry> verbs, int argc, char** argv) try {
  std::vector<std::string> words(argv + 1, argv + argc);
  if (std::filesystem::path(argv[0]).stem() == "llama-server") words.insert(words.begin(), "serve");

  CLI::App app(std::string(kProgramSummary), "hone");
  app.set_version_flag("--version", "hone " HONE_VERSION);
  app.require_subcommand(0, 1);

  std::vector<std::pair<CLI::App*, std::unique_ptr<Verb>>> commands;
  for (const VerbEntry& entry : verbs) {
    CLI::App* command = app.add_subcommand(std::string(entry.name), std::string(entry.summary))->group("VERBS");
    Arguments arguments;
    commands.emplace_back(command, entry.make()).second->declare(arguments);
    for (const Argument& argument : arguments.all()) add(*command, argument);
    if (words.empty() || words[0] != entry.name) continue;
    pass_on(arguments, words);
    regularise(arguments, words);
  }

  try {
    app.parse(std::vector(words.rbegin(), words.rend()));
  } catch (const CLI::Success& done) {
    return app.exit(done);
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> chosen = app.get_subcommands();
    report(fmt::format("{}; see 'hone {}--help'", error.what(), chosen.empty() ? "" : chosen[0]->get_name() + " "));
    return 2;
  }

  for (const auto& [command, verb] : commands) {
    if (command->parsed()) return verb->run();
  }
  fmt::print("{}", app.help());
  return 0;
} catch (const std::bad_alloc&) {
  report("out of memory; close other programs or choose a smaller model");
  return 1;
} catch (const std::exception& error) {
  report(error.what());
  return 1;
}

}  // namespace hone
