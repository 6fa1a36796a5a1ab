// What all pages share, beside the server's state.
import { computed, effect, signal } from "@preact/signals";
import { call, messageOf } from "./api";
import { storedSettings } from "./events";
import type { Settings } from "./types";

const hash = signal(location.hash);
addEventListener("hashchange", () => (hash.value = location.hash));

/** "#/chat/1f/4" is the page "chat", the item "1f" and the part "4". */
export const route = computed(() => {
  const [, page = "", item = "", part = ""] = hash.value.split("/");
  return { page, item: new URLSearchParams(`=${item}`).get("") ?? "", part };
});

export function go(to: string, how: "assign" | "replace" = "assign") {
  location[how](to);
  hash.value = to;
}

export const notices = signal<{ text: string; failed: boolean }[]>([]);

export function dismiss(text: string) {
  notices.value = notices.value.filter((notice) => notice.text !== text);
}

/** A failure stays until it is dismissed. */
export function notify(text: string, failed = false) {
  dismiss(text);
  notices.value = [...notices.value.slice(-2), { text, failed }];
  if (!failed) setTimeout(() => dismiss(text), 6000);
}

export const settings = computed<Settings>(() => ({
  theme: "system",
  instructions: "",
  temperature: null,
  reasoning: true,
  ...storedSettings.value.value,
}));

export async function change(some: Partial<Settings>) {
  await call("settings", some).catch((error: unknown) => notify(messageOf(error), true));
}

effect(() => {
  document.documentElement.dataset.theme = settings.value.theme;
});
