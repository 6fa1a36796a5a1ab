import { notify } from "../state";
import type { Turn } from "./tree";

/** Hands the browser a file to save. */
export function saveFile(name: string, contents: Blob) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(contents);
  link.download = name;
  link.click();
  notify(`${name} goes to your downloads`); // the desktop app has no bar that would say so
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

export function asMarkdown(title: string, turns: Turn[]): string {
  const blocks = turns.flatMap(({ message: { role, model, reasoning, images = [], content, error } }) => [
    `## ${role === "user" ? "You" : (model ?? "Reply")}`,
    reasoning?.trim().replace(/^/gm, "> "),
    ...images.map((url) => `![](${url})`),
    content,
    error && `*No reply: ${error}*`,
  ]);
  return [`# ${title}`, ...blocks].filter(Boolean).join("\n\n") + "\n";
}
