// The server's state, as its stream of events tells it. Pages draw from this, and keep no copy of their own.
import { batch, signal } from "@preact/signals";
import { apiKey } from "./api";
import type { Connection, Told } from "./events.worker";
import workerAddress from "./events.worker?sharedworker&url";
import type * as Server from "./types";

/** The latest value of something, or why there is none. */
export class Topic<Value> {
  readonly value = signal<Value | undefined>(undefined);
  readonly error = signal("");
}

export const activity = new Topic<Server.Activity>();
export const agents = new Topic<Server.Agent[]>();
export const chats = new Topic<Server.ChatSummary[]>();
export const config = new Topic<Server.Config>();
export const library = new Topic<Server.Library>();
export const places = new Topic<Server.Place[]>();
export const storedSettings = new Topic<Partial<Server.Settings>>();
export const trees = new Topic<Server.Tree[]>();
export const tunings = new Topic<Server.Tuning[]>();

/** Those that are being written, by chat. */
export const replies = signal(new Map<string, Server.LiveReply>());

export const connection = signal<{ connection: Connection; cause?: string }>({ connection: "starting" });
/** Rises with each new stream. Whatever is fetched apart from it may have changed meanwhile. */
export const streams = signal(0);

const topics: Record<string, Topic<unknown>> = {
  ...{ activity, agents, chats, config, library, places, trees, tunings },
  settings: storedSettings,
};

/** The stream has only what each reply has added. */
function grown(more: Server.LiveReply): Server.LiveReply {
  const before = more.fresh ? undefined : replies.peek().get(more.chat)?.message;
  const content = (before?.content ?? "") + more.message.content;
  const reasoning = (before?.reasoning ?? "") + (more.message.reasoning ?? "");
  return { ...more, message: { ...more.message, content, reasoning } };
}

function receive(told: Told) {
  if (typeof told !== "string") {
    connection.value = told;
    if (told.connection === "open") streams.value += 1;
    return;
  }
  const { topic, value, error = "" } = JSON.parse(told) as { topic: string; value?: unknown; error?: string };
  if (topic === "replies") replies.value = new Map((value as Server.LiveReply[]).map((one) => [one.chat, grown(one)]));
  const held = topics[topic];
  if (!held) return;
  held.value.value = value;
  held.error.value = error;
}

// The page's policy lets no text become a script's address but this one. Some browsers lack such policies.
interface Policies {
  createPolicy(name: string, rules: { createScriptURL: () => string }): { createScriptURL(text: string): string };
}
const policy = (window as { trustedTypes?: Policies }).trustedTypes?.createPolicy("worker", {
  createScriptURL: () => workerAddress,
});

let leave = () => {};

/** Follows the stream with this tab's key, for as long as the tab can be seen. */
export function connect() {
  leave();
  const { port } = new SharedWorker(policy?.createScriptURL("") ?? workerAddress, {
    name: apiKey.get(),
    type: "module",
  });
  port.onmessage = ({ data }: MessageEvent<Told>) => batch(() => receive(data));
  const listening = new AbortController();
  const report = (event?: Event) => port.postMessage(!document.hidden && event?.type !== "pagehide");
  for (const type of ["visibilitychange", "pagehide"]) addEventListener(type, report, { signal: listening.signal });
  port.postMessage(true);
  leave = () => {
    listening.abort();
    port.postMessage(false);
    port.close();
  };
}
