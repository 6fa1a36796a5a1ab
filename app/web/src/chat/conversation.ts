import { effect, signal } from "@preact/signals";
import { call, connection, messageOf } from "../api";
import { act, chats, go, notify, route, settings } from "../state";
import type { Chat, Message } from "../types";
import { reply } from "./stream";

const drawMilliseconds = 40;

/** Of a write. With neither, another window has saved the chat since this one did. */
interface Outcome {
  revision?: number;
  deleted?: boolean;
}

// randomUUID is missing from pages that are served over plain HTTP from another machine.
const newId = () => Array.from(crypto.getRandomValues(new Uint32Array(3)), (part) => part.toString(36)).join("-");

function titleOf(text: string): string {
  const characters = Array.from(text.trim().slice(0, 400).replace(/\s+/g, " "));
  return characters.length > 60 ? characters.slice(0, 60).join("").trimEnd() + "…" : characters.join("");
}

/** Those that are being answered or have unsaved changes, and so must outlast their page. */
const working = new Set<Conversation>();

effect(() => {
  if (connection.value !== "open") return;
  for (const conversation of working) if (conversation.unsaved.peek()) void conversation.save();
});

/** One chat, which saves itself after every change. */
export class Conversation {
  readonly title = signal("");
  readonly messages = signal<Message[]>([]);
  readonly answering = signal<AbortController | undefined>(undefined);
  readonly unsaved = signal(""); // why
  readonly unanswered = signal(""); // why the latest edit or regeneration was undone
  id = newId();
  deleted = false;
  private revision = 0;
  private renamed = false; // since the title was last saved
  private copied = false;
  private replaced?: Message[]; // what stays saved, and comes back, unless the reply that is being written succeeds
  private saving = Promise.resolve();

  /** Null if there is no such chat. */
  static async open(id: string): Promise<Conversation | null> {
    for (const conversation of working) if (conversation.id === id) return conversation;
    const chat = await call<Chat | null>(`chats/${encodeURIComponent(id)}`);
    if (!chat) return null;
    const conversation = new Conversation();
    conversation.id = id;
    conversation.revision = chat.revision;
    conversation.title.value = chat.title;
    conversation.messages.value = chat.messages;
    return conversation;
  }

  /** Puts a question in place of everything from `index` on, and has it answered. False if it is not kept. */
  ask(model: string, content: string, images: string[] = [], index = this.messages.value.length) {
    this.title.value ||= titleOf(content) || "An image";
    return this.answer(model, [
      ...this.messages.value.slice(0, index),
      { role: "user", content, ...(images.length > 0 && { images }) },
    ]);
  }

  regenerate(model: string) {
    const messages = this.messages.value;
    void this.answer(model, messages.at(-1)?.role === "assistant" ? messages.slice(0, -1) : messages);
  }

  rename(title: string) {
    this.title.value = title.trim() || this.title.value;
    this.renamed = true;
    void this.enqueue(async () => {
      if (this.unsaved.value) await this.write();
      await this.writeTitle();
    });
  }

  async delete(): Promise<boolean> {
    this.deleted = true;
    this.answering.value?.abort();
    await this.saving;
    this.deleted = (await act("delete-chat", { id: this.id })) !== undefined;
    await chats.refresh();
    return this.deleted;
  }

  save = () =>
    this.enqueue(async () => {
      await this.write();
      await this.writeTitle();
    });

  /** One write at a time, each of the latest state. */
  private enqueue(write: () => Promise<void>) {
    this.saving = this.saving.then(async () => {
      try {
        if (!this.deleted) await write();
        this.settle();
      } catch (error) {
        this.unsaved.value = messageOf(error);
        working.add(this);
      }
    });
    return this.saving;
  }

  private settle() {
    this.unsaved.value = "";
    if (!this.answering.value) working.delete(this);
  }

  private async answer(model: string, history: Message[]): Promise<boolean> {
    const abort = (this.answering.value = new AbortController()).signal;
    const before = this.messages.value;
    const replaces = before.slice(history.length).some((later) => later.content);
    this.replaced = replaces ? before : undefined;
    this.unanswered.value = "";
    let message: Message = { role: "assistant", content: "", model };
    let saved = false;
    const show = () => (this.messages.value = [...history, message]);
    working.add(this);
    show();
    await this.save();
    const asked = !this.deleted;

    const drawing = setInterval(() => message === this.messages.value.at(-1) || show(), drawMilliseconds);
    try {
      const place = { id: this.id, revision: this.revision, history, replaces };
      for await ({ message, saved } of reply(model, place, settings.value, abort));
    } catch (error) {
      message = {
        ...message,
        ...(abort.aborted ? { ending: "cancelled" } : { ending: "failed", error: messageOf(error) }),
      };
    }
    clearInterval(drawing);
    const undone = replaces && (message.ending === "failed" || (message.ending === "cancelled" && !message.content));
    this.messages.value = undone ? before : [...history, message];
    if (undone) this.unanswered.value = message.error ?? "";
    this.replaced = undefined;
    this.answering.value = undefined;
    await this.save();
    if (saved && !this.renamed) this.settle(); // only its timings are missing if the server has gone since
    return asked && !undone;
  }

  private async write(): Promise<void> {
    const chat = { id: this.id, revision: this.revision, messages: this.replaced ?? this.messages.value };
    // A copy's messages are in the cache under the tag of its original.
    const first = this.revision === 0 && { title: this.title.value, tagged: !this.copied };
    const { revision, deleted } = await call<Outcome>("save-chat", { ...chat, ...first });
    if (deleted) return this.close();
    if (revision === undefined) return this.fork();
    this.revision = revision;
    void chats.refresh();
  }

  private async writeTitle() {
    if (!this.renamed || this.deleted) return;
    const title = this.title.value;
    const { deleted } = await call<Outcome>("rename-chat", { id: this.id, title });
    this.renamed = title !== this.title.value;
    if (deleted) this.close();
    void chats.refresh();
  }

  /** Another window has deleted this chat. */
  private close() {
    this.deleted = true;
    this.answering.value?.abort();
    if (route.value.item === this.id) go("#/chat", "replace");
    notify("another window deleted this chat");
    void chats.refresh();
  }

  /** Another window has changed this chat, so both versions are kept. */
  private async fork() {
    const shown = route.value.item === this.id;
    this.id = newId();
    this.revision = 0;
    this.copied = true;
    this.title.value += " (copy)";
    await this.write();
    if (shown) go(`#/chat/${this.id}`, "replace");
    notify("another window changed this chat, so this one was saved as a copy");
  }
}
