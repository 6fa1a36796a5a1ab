// A chat's messages are a tree: those that follow the same message are versions of each other.
import type { Chat, Message } from "../types";

export interface Turn {
  index: number;
  parent: number; // -1 for the first
  message: Message;
  versions: number[]; // indices, this one among them
}

/** The branch that is on view. */
export function branchOf({ messages, shown }: Chat): Turn[] {
  const parentOf = (index: number) => messages[index]?.parent ?? index - 1;
  const children = Map.groupBy(messages.keys(), parentOf);
  const turns: Turn[] = [];
  for (let index = shown, message; (message = messages[index]); index = parentOf(index)) {
    turns.push({ index, parent: parentOf(index), message, versions: children.get(parentOf(index)) ?? [] });
  }
  return turns.reverse();
}
