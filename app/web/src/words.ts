// The server's messages are those of the command line: a cause, and then remedies after semicolons.
const phrases: [RegExp, string][] = [
  [/(\S+) is not a path here, and \S+ will not serve it/, "Hugging Face will not serve $1"],
  [/set HF_TOKEN/, "add your Hugging Face token in Settings"],
  [/that your token is valid/, "that your token in Settings is valid"],
  [/run the same command again/, "try again"],
  [/, or set HF_HUB_CACHE.*/, ""],
  [/ is not in .*; unset HF_HUB_OFFLINE.*/, " is not here, and this server was started offline"],
  [/--memory allows/, "the memory limit is"],
  [/give --memory (\S+?),/, "raise the limit in Settings to $1,"],
  [/raise --ctx or --memory/, "raise the context or the memory limit in Settings"],
  [/--device/g, "the device"],
  [/: see why with 'hone tune'/, ""],
  [/with 'hone pull'/, "on the Models page"],
];

const needsATerminal = /'hone |(^|\s)--[a-z]|\b(HF|HONE)_[A-Z]/;

/** Says what can be done in the page, and leaves out what can be done only in a terminal. */
export function inPageWords(message: string): string {
  const [cause, ...remedies] = phrases.reduce((text, [from, to]) => text.replace(from, to), message).split("; ");
  return [cause, ...remedies.filter((remedy) => !needsATerminal.test(remedy))].join("; ");
}
