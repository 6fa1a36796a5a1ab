// TeX in Markdown, in the forms that models write: $x$ and \(x\) in a line, $$x$$ and \[x\] on their own.
import type { MarkdownIt, StateBlock, StateInline } from "markdown-it";

const longest = 4000; // characters of a formula, which also bounds the search for its end

// A dollar sign is money unless it hugs its formula, and no digit follows it.
const inLine = new RegExp(
  [
    String.raw`\$\$(?<display>[^]{1,${longest}}?)\$\$`,
    String.raw`\\\[(?<bracketed>[^]{1,${longest}}?)\\\]`,
    String.raw`\\\((?<plain>[^]{1,${longest}}?)\\\)`,
    String.raw`\$(?!\s)(?<dollars>(?:\\.|[^\\$\n${"`"}]){1,${longest}})(?<!\s)\$(?!\d)`,
  ].join("|"),
  "y",
);

function inline(state: StateInline, silent: boolean): boolean {
  inLine.lastIndex = state.pos;
  const { display, bracketed, plain, dollars } = inLine.exec(state.src)?.groups ?? {};
  const tex = display ?? bracketed ?? plain ?? dollars;
  if (tex === undefined || inLine.lastIndex > state.posMax) return false;
  if (!silent) state.push(display || bracketed ? "maths_display" : "maths_inline", "", 0).content = tex;
  state.pos = inLine.lastIndex;
  return true;
}

// Before lists and headings are looked for, since a formula's line may begin with a minus or be one equals sign.
function block(state: StateBlock, first: number, end: number, silent: boolean): boolean {
  const lineAt = (line: number) => state.src.slice(state.bMarks[line]! + state.tShift[line]!, state.eMarks[line]);
  const closer = { $$: "$$", "\\[": "\\]" }[lineAt(first).slice(0, 2)];
  if (!closer) return false;
  let tex = "";
  for (let line = first; line < end && tex.length < longest; line += 1) {
    const text = lineAt(line)
      .slice(line === first ? 2 : 0)
      .trimEnd();
    const at = text.indexOf(closer);
    tex += (at < 0 ? text : text.slice(0, at)) + "\n";
    if (at < 0) continue;
    if (at + 2 < text.length) return false;
    if (silent) return true;
    state.push("maths_display", "", 0).content = tex;
    state.line = line + 1;
    return true;
  }
  return false;
}

export function maths(parser: MarkdownIt) {
  parser.inline.ruler.before("escape", "maths", inline);
  parser.block.ruler.before("fence", "maths", block, { alt: ["paragraph", "blockquote", "list"] });
}
