// One stream of the server's events for all tabs. A browser opens only six connections to a server, so with a stream
// for each tab, the seventh request would wait. Tabs share a worker if they have the same key, which is its name.
import { messageOf, Refusal, request } from "./api";

export type Connection = "starting" | "open" | "lost" | "locked" | "refused";

/** What a tab is told: a line of the stream, or how the stream fares. */
export type Told = string | { connection: Connection; cause?: string };

const longestSilence = 20_000; // milliseconds. The server's activity comes every second

const watching = new Set<MessagePort>();
let following = new AbortController();

const tell = (told: Told) => watching.forEach((tab) => tab.postMessage(told));

async function relay(stopped: AbortSignal) {
  const silent = new AbortController();
  const response = await request("events", undefined, AbortSignal.any([stopped, silent.signal]), self.name);
  tell({ connection: "open" });
  const reader = response.body!.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ;) {
    const timer = setTimeout(() => silent.abort(), longestSilence);
    const { done, value } = await reader.read().finally(() => clearTimeout(timer));
    if (done || stopped.aborted) return;
    const lines = value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? "";
    lines.forEach(tell);
  }
}

async function follow(stopped: AbortSignal) {
  while (!stopped.aborted) {
    const failure = await relay(stopped).catch((error: unknown) => error);
    if (stopped.aborted) return;
    const status = failure instanceof Refusal ? failure.status : 0;
    const connection = status === 401 ? "locked" : status === 403 || status === 429 ? "refused" : "lost";
    tell({ connection, cause: messageOf(failure) });
    await new Promise((resolve) => setTimeout(resolve, connection === "lost" ? 1000 : 5000));
  }
}

// A tab says whether it can be seen. A stream begins with the whole state, so a tab that joins gets a new one.
addEventListener("connect", (event) => {
  const tab = (event as MessageEvent).ports[0]!;
  tab.onmessage = ({ data: visible }: MessageEvent<boolean>) => {
    watching[visible ? "add" : "delete"](tab);
    if (!visible && watching.size > 0) return;
    following.abort();
    following = new AbortController();
    if (visible) void follow(following.signal);
  };
});
