// What has been typed and not sent, by chat. It outlasts a reload, and ends with its tab.
import { signal } from "@preact/signals";

export interface Unsent {
  text: string;
  images: string[];
  model?: string;
}

const keyOf = (chat: string) => `draft ${chat}`;
const edited = signal<Record<string, Unsent>>({});

/** The new chat's id is "". */
export function draftOf(chat: string): Unsent {
  const stored = (part: string): unknown => JSON.parse(sessionStorage.getItem(keyOf(chat) + part) ?? "null");
  return edited.value[chat] ?? { text: "", ...(stored("") as object), images: (stored(" images") as string[]) ?? [] };
}

/** What is past the browser's quota stays only in the page. */
function store(key: string, value: unknown) {
  try {
    sessionStorage.setItem(key, JSON.stringify(value));
  } catch {
    sessionStorage.removeItem(key);
  }
}

export function changeDraft(chat: string, change: Partial<Unsent>) {
  const draft = { ...draftOf(chat), ...change };
  edited.value = { ...edited.value, [chat]: draft };
  store(keyOf(chat), { text: draft.text, model: draft.model });
  if (change.images) store(keyOf(chat) + " images", draft.images);
}

/** Puts a text and images before what a chat's draft has. */
export function prependToDraft(chat: string, { text, images }: Unsent) {
  const draft = draftOf(chat);
  changeDraft(chat, { text: [text, draft.text].filter(Boolean).join("\n"), images: [...images, ...draft.images] });
}

export function moveDraft(from: string, to: string) {
  prependToDraft(to, draftOf(from));
  changeDraft(from, { text: "", images: [], model: undefined });
}
