#include "cli/reference.h"

#include <fmt/ranges.h>

#include "cli/arguments.h"
#include "text/characters.h"

namespace hone {
namespace {

using Argument = Arguments::Argument;

// Their `take`s are dead: the verb is gone.
std::vector<Argument> arguments_of(const VerbEntry& verb) {
  Arguments arguments;
  verb.make()->declare(arguments);
  std::vector<Argument> shown = arguments.all();
  std::erase_if(shown, [](const Argument& argument) { return argument.hidden; });
  return shown;
}

bool takes_value(const Argument& argument) { return argument.values != Argument::Count::none; }

// The words that it may be, with spaces between. Empty if it may be anything.
std::string choices_of(const Argument& argument) {
  return argument.placeholder.find('|') == std::string::npos ? "" : escape(argument.placeholder, {{'|', " "}});
}

// For inside single quotes.
std::string in_shell(std::string_view text) { return escape(text, {{'\'', "'\\''"}}); }

std::string in_roff(std::string_view text) {
  return "\\&" + escape(text, {{'\\', "\\e"}, {'-', "\\-"}, {'\'', "\\(aq"}});
}

std::string bash_case(const VerbEntry& verb) {
  std::string options = "--help";
  std::string words;
  std::string values;
  for (const Argument& argument : arguments_of(verb)) {
    if (argument.positional()) {
      words += choices_of(argument);
      continue;
    }
    options += fmt::format(" {}", fmt::join(argument.spellings(), " "));
    if (takes_value(argument)) {
      values += fmt::format("        {}) words='{}' ;;\n", fmt::join(argument.spellings(), "|"), choices_of(argument));
    }
  }
  return fmt::format(
      "    {})\n      options='{}'\n      [[ $COMP_CWORD == 2 ]] && words='{}'\n      case $3 in\n{}      esac ;;\n",
      verb.name, options, words, values);
}

std::string zsh_specs(const Argument& argument) {
  const std::string choices = choices_of(argument);
  const std::string action = choices.empty() ? "_files" : "(" + choices + ")";
  const char* repeat = argument.values == Argument::Count::many ? "*" : "";
  if (argument.positional()) return fmt::format(" \\\n      '{}:{}:{}'", repeat, argument.names, action);
  const std::string help = in_shell(escape(argument.help, {{'[', "\\["}, {']', "\\]"}}));
  std::string specs;
  for (const std::string& name : argument.spellings()) {
    specs +=
        fmt::format(" \\\n      '{}{}[{}]{}'", repeat, name, help, takes_value(argument) ? ":value:" + action : "");
  }
  return specs;
}

std::string fish_line(const VerbEntry& verb, const Argument& argument) {
  const std::string choices = choices_of(argument);
  if (argument.positional() && choices.empty()) return "";
  std::string line = fmt::format("complete -c hone -n '__fish_seen_subcommand_from {}'", verb.name);
  if (!argument.positional()) {
    for (const std::string& name : argument.spellings()) {
      const char kind = name.size() == 2 ? 's' : name[1] == '-' ? 'l' : 'o';
      line += fmt::format(" -{} {}", kind, name.substr(kind == 'l' ? 2 : 1));
    }
    if (takes_value(argument)) line += " -r";
  }
  if (!choices.empty()) line += fmt::format(" -f -a '{}'", choices);
  return line + fmt::format(" -d '{}'\n", in_shell(argument.help));
}

}  // namespace

std::string bash_completions(std::span<const VerbEntry> verbs) {
  std::string names;
  std::string cases;
  for (const VerbEntry& verb : verbs) {
    names += fmt::format(" {}", verb.name);
    cases += bash_case(verb);
  }
  return fmt::format(R"bash(_hone() {{
  local options='--help --version' words=
  case ${{COMP_WORDS[1]}} in
{}  esac
  [[ $COMP_CWORD == 1 ]] && words='{}'
  [[ $2 == -* ]] && words=$options
  COMPREPLY=($(compgen -W "$words" -- "$2"))
}}
complete -o default -F _hone hone
)bash",
                     cases, names.substr(1));
}

std::string zsh_completions(std::span<const VerbEntry> verbs) {
  std::string names;
  std::string cases;
  for (const VerbEntry& verb : verbs) {
    names += fmt::format("  '{}:{}'\n", verb.name, in_shell(verb.summary));
    cases += fmt::format("  {})\n    _arguments '--help[Show the options]'", verb.name);
    for (const Argument& argument : arguments_of(verb)) cases += zsh_specs(argument);
    cases += " ;;\n";
  }
  return fmt::format(R"(#compdef hone
local -a verbs=(
{})
if (( CURRENT == 2 )); then
  _describe verb verbs
  return
fi
shift words
(( CURRENT-- ))
case $words[1] in
{}esac
)",
                     names, cases);
}

std::string fish_completions(std::span<const VerbEntry> verbs) {
  std::string text;
  for (const VerbEntry& verb : verbs) {
    text +=
        fmt::format("complete -c hone -n __fish_use_subcommand -f -a {} -d '{}'\n", verb.name, in_shell(verb.summary));
    for (const Argument& argument : arguments_of(verb)) text += fish_line(verb, argument);
  }
  return text;
}

std::string manual_page(std::span<const VerbEntry> verbs) {
  std::string sections;
  for (const VerbEntry& verb : verbs) {
    sections += fmt::format(".SS hone {}\n{}.\n", verb.name, in_roff(verb.summary));
    for (const Argument& argument : arguments_of(verb)) {
      sections += fmt::format(".TP\n\\fB{}\\fR \\fI{}\\fR\n{}\n", in_roff(escape(argument.names, {{',', ", "}})),
                              in_roff(argument.placeholder), in_roff(argument.help));
    }
  }
  return fmt::format(R"(.TH HONE 1 "" "Hone {}"
.nh
.ad l
.SH NAME
hone \- run language models on this machine
.SH SYNOPSIS
\fBhone\fR \fIVERB\fR [\fIOPTIONS\fR]
.SH DESCRIPTION
{}
.SH VERBS
{}.SH ENVIRONMENT
.TP
.B HONE_HOME
Moves all of Hone\(aqs own files.
.TP
\fBHF_HOME\fR, \fBHF_TOKEN\fR, \fBHF_ENDPOINT\fR
Where models are kept and where they come from, as for Hugging Face\(aqs tools.
.SH EXIT STATUS
0 for success, 2 for a wrong command line, and 1 for any other failure.
)",
                     HONE_VERSION, in_roff(kProgramSummary), sections);
}

}  // namespace hone
