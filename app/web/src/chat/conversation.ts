import { computed, effect, signal } from "@preact/signals";
import { call, messageOf } from "../api";
import { chats, replies, streams } from "../events";
import type { Chat } from "../types";
import { branchOf } from "./tree";

// randomUUID is missing from pages that are served over plain HTTP from another machine.
const newId = () => Array.from(crypto.getRandomValues(new Uint32Array(3)), (part) => part.toString(36)).join("-");

function titleOf(text: string): string {
  const characters = Array.from(text.trim().slice(0, 400).replace(/\s+/g, " "));
  return characters.length > 60 ? characters.slice(0, 60).join("").trimEnd() + "…" : characters.join("");
}

export interface Question {
  content: string;
  images?: string[];
}

/** A view of one chat. The server makes every change, and this fetches the chat again when the stream says so. */
export class Conversation {
  readonly id: string;
  readonly isNew = signal(false); // the server has yet to hear of it
  readonly chat = signal<Chat | null | undefined>(undefined); // null if there is no such chat
  readonly error = signal("");
  readonly turns = computed(() => (this.chat.value ? branchOf(this.chat.value) : []));
  private readonly asking = signal<Promise<void> | undefined>(undefined);
  private fetches = 0;
  private fetched = 0;

  /** The index of the reply that is being written. */
  readonly writing = computed(() => {
    const { writing = -1, messages = [] } = this.chat.value ?? {};
    return messages[writing] && !messages[writing].ending ? writing : undefined;
  });
  readonly busy = computed(() => this.asking.value !== undefined || this.writing.value !== undefined);

  constructor(id: string) {
    this.id = id || newId();
    this.isNew.value = !id;
  }

  /** Keeps it current. Returns what ends that. */
  follow(): () => void {
    const news = computed(() => {
      const revision = chats.value.value?.find((chat) => chat.id === this.id)?.revision;
      return `${streams.value} ${revision} ${replies.value.has(this.id)}`;
    });
    return effect(() => void (news.value && !this.isNew.value && this.fetch()));
  }

  fetch = async () => {
    const turn = ++this.fetches;
    try {
      const chat = await call<Chat | null>(`chats/${encodeURIComponent(this.id)}`);
      if (turn < this.fetched) return;
      this.fetched = turn;
      const held = this.chat.peek();
      const same = chat && held && chat.revision === held.revision && chat.writing === held.writing;
      if (!same) this.chat.value = chat;
      this.error.value = "";
    } catch (error) {
      this.error.value = messageOf(error);
    }
  };

  /** Has a question answered after `parent`, or with none, has `parent` answered again. Throws unless it is saved. */
  async ask(model: string, parent: number, question?: Question) {
    const title = this.isNew.value ? titleOf(question?.content ?? "") || "An image" : undefined;
    this.asking.value = call("ask", { id: this.id, title, model, parent, question }).then(this.fetch);
    try {
      await this.asking.value;
      this.isNew.value = false;
    } finally {
      this.asking.value = undefined;
    }
  }

  async stop() {
    await this.asking.value?.catch(() => {});
    await call("stop", { id: this.id });
  }

  show = (message: number) => call("show-version", { id: this.id, message }).then(this.fetch);
  rename = (title: string) => call("rename-chat", { id: this.id, title });
}
