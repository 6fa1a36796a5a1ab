import { useComputed, useSignal } from "@preact/signals";
import { Search } from "lucide-preact";
import { chats, replies } from "../events";
import { route } from "../state";
import type { ChatSummary, FoundChat } from "../types";
import { useQuery } from "../ui/hooks";
import { Spinner } from "../ui/parts";
import { inPageWords } from "../words";

const pageOfChats = 100;

function age({ updated }: ChatSummary): string {
  const days = Math.ceil((new Date().setHours(0, 0, 0, 0) - updated) / 86_400_000);
  return days <= 0 ? "Today" : days === 1 ? "Yesterday" : days <= 7 ? "Last week" : "Earlier";
}

export function ChatList() {
  const typed = useSignal("");
  const most = useSignal(pageOfChats);
  const words = typed.value.trim();
  const search = useQuery<FoundChat[]>(words ? "search-chats" : undefined, {
    body: { words },
    delay: 150,
    keep: true,
    again: chats.value.value,
  });
  const all: FoundChat[] = search.value.value ?? chats.value.value ?? [];
  const error = chats.error.value || search.error.value;
  return (
    <nav class="chat-list" aria-label="Saved chats">
      {(all.length > 0 || typed.value) && (
        <label class="search">
          <Search />
          <input
            type="search"
            placeholder="Search chats"
            aria-label="Search chats"
            maxLength={64}
            onInput={(event) => (typed.value = event.currentTarget.value)}
          />
        </label>
      )}
      {[...Map.groupBy(all.slice(0, most.value), age)].map(([group, members]) => (
        <div key={group}>
          <p class="label">{group}</p>
          {members.map(({ id, title, message, excerpt }) => (
            <a
              key={id}
              href={message === undefined ? `#/chat/${id}` : `#/chat/${id}/${message}`}
              title={title}
              aria-current={route.value.item === id || undefined}
            >
              <span>{title}</span>
              <Answering chat={id} />
              {excerpt && <small>{excerpt}</small>}
            </a>
          ))}
        </div>
      ))}
      {all.length > most.value && (
        <button class="button" onClick={() => (most.value *= 4)}>
          Show older chats
        </button>
      )}
      {search.value.value?.length === 0 && <p class="label">No chat has these words</p>}
      {error && <p class="problem sentence">{inPageWords(error)}</p>}
    </nav>
  );
}

function Answering({ chat }: { chat: string }) {
  return useComputed(() => replies.value.has(chat)).value ? <Spinner /> : null;
}
