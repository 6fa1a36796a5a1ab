import type { Prefix } from "../types";

/** A prefix's place in the picture, which has a row for each leaf of the tree. */
export interface Block extends Prefix {
  row: number;
  rows: number; // the leaves that share it
  left: number; // fractions of the picture's width
  width: number;
}

const leastWidth = 0.09; // of the longest path, so that a short stretch can be seen and read

/** Parents must come before their children, as they do from the server. */
export function layOut(prefixes: Prefix[]): Block[] {
  const longest = Math.max(...prefixes.map((prefix) => prefix.end));
  const blocks = prefixes.map((prefix) => {
    const width = Math.max(leastWidth, (prefix.end - prefix.start) / longest);
    return { ...prefix, row: 0, rows: 0, left: 0, width };
  });
  const root = { row: 0, rows: 0, left: 0, width: 0 };
  const parentOf = (block: Block) => blocks[block.parent ?? -1] ?? root;

  for (const block of blocks.toReversed()) parentOf(block).rows += block.rows ||= 1;
  const rowsTaken = new Map<object, number>();
  for (const block of blocks) {
    const parent = parentOf(block);
    const taken = rowsTaken.get(parent) ?? 0;
    rowsTaken.set(parent, taken + block.rows);
    block.row = parent.row + taken;
    block.left = parent.left + parent.width;
  }
  const extent = Math.max(...blocks.map((block) => block.left + block.width));
  return blocks.map((block) => ({ ...block, left: block.left / extent, width: block.width / extent }));
}

/** A session's prefixes, from its last back to the first. */
export function pathOf(blocks: Block[], session: number): Block[] {
  const path = [];
  for (let at = blocks.find((block) => block.sessions.includes(session)); at; at = blocks[at.parent ?? -1])
    path.push(at);
  return path;
}
