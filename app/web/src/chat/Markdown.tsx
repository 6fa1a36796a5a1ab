// Markdown becomes elements, never HTML, so whatever a model writes stays text.
import "katex/dist/katex.min.css";
import katex from "katex";
import { common, createLowlight } from "lowlight";
import MarkdownIt, { type Token } from "markdown-it";
import { type ComponentChild, h } from "preact";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { CopyButton } from "../ui/parts";
import { maths } from "./maths";

const parser = MarkdownIt({ html: false, linkify: true }).use(maths);
parser.validateLink = (address) => /^(https?:\/\/|mailto:)/i.test(address);
parser.linkify.set({ fuzzyLink: false }); // or main.py would be a link

const highlighter = createLowlight(common);
const mostHighlighted = 20_000; // characters

export function Markdown({ text }: { text: string }) {
  return useMemo(() => <div class="markdown">{elements(parser.parse(text, {}))}</div>, [text]);
}

function elements(tokens: Token[]): ComponentChild[] {
  const open: { token?: Token; children: ComponentChild[] }[] = [{ children: [] }];
  for (const token of tokens) {
    if (token.nesting === 1) {
      open.push({ token, children: [] });
    } else {
      const closed = token.nesting === -1 ? open.pop() : undefined;
      open.at(-1)?.children.push(closed?.token ? container(closed.token, closed.children) : leaf(token));
    }
  }
  return open[0]?.children ?? [];
}

const Link = ({ to, children }: { to: unknown; children: ComponentChild }) => (
  <a href={String(to)} title={String(to)} target="_blank" rel="noopener noreferrer">
    {children}
  </a>
);

function container(token: Token, children: ComponentChild[]): ComponentChild {
  if (token.hidden) return children;
  switch (token.type) {
    case "link_open":
      return <Link to={token.attrGet("href")}>{children}</Link>;
    case "ordered_list_open":
      return <ol start={Number(token.attrGet("start") ?? 1)}>{children}</ol>;
    case "heading_open": // a model's levels are no outline of the page
      return <p class={`heading ${token.tag}`}>{children}</p>;
    case "table_open":
      return <table tabIndex={0}>{children}</table>;
    default: // the only style is a column's alignment
      return h(token.tag, { style: token.attrGet("style") ?? undefined }, children);
  }
}

function leaf(token: Token): ComponentChild {
  switch (token.type) {
    case "inline":
      return elements(token.children ?? []);
    case "code_inline":
      return <code>{token.content}</code>;
    case "fence":
    case "code_block":
      return <Code text={token.content.replace(/\n$/, "")} language={token.info.trim().split(/\s/)[0] ?? ""} />;
    case "maths_inline":
    case "maths_display":
      return <Formula tex={token.content} display={token.type === "maths_display"} />;
    case "image": // loading it would tell its host what the model wrote
      return <Link to={token.attrGet("src")}>{token.content || "image"}</Link>;
    case "softbreak":
    case "hardbreak":
      return <br />;
    case "hr":
      return <hr />;
    default:
      return token.content;
  }
}

/** KaTeX builds elements too, and follows no link or image. What it cannot read is shown as it was written. */
function Formula({ tex, display }: { tex: string; display: boolean }) {
  const box = useRef<HTMLSpanElement>(null);
  useLayoutEffect(() => {
    try {
      katex.render(tex, box.current!, {
        displayMode: display,
        strict: "ignore",
        maxSize: 20,
        errorColor: "var(--bad)",
      });
    } catch {
      box.current!.replaceChildren(Object.assign(document.createElement("code"), { textContent: tex }));
    }
  }, [tex, display]);
  return <span ref={box} class={display ? "formula display" : "formula"} tabIndex={display ? 0 : undefined} />;
}

type Highlighted = ReturnType<typeof highlighter.highlight>["children"][number];

function coloured(node: Highlighted): ComponentChild {
  if (node.type !== "element") return "value" in node ? node.value : null;
  return <span class={(node.properties.className as string[]).join(" ")}>{node.children.map(coloured)}</span>;
}

function Code({ text, language }: { text: string; language: string }) {
  const code = useMemo(
    () =>
      text.length <= mostHighlighted && highlighter.registered(language)
        ? highlighter.highlight(language, text).children.map(coloured)
        : text,
    [text, language],
  );
  return (
    <div class="code">
      <div class="row spread">
        <span>{language || "text"}</span>
        <CopyButton text={text} label="Copy the code" />
      </div>
      <pre tabIndex={0}>
        <code>{code}</code>
      </pre>
    </div>
  );
}
