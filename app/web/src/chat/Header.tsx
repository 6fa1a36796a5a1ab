import { useSignal } from "@preact/signals";
import { Download, PencilLine, SlidersHorizontal, Trash2 } from "lucide-preact";
import { useRef } from "preact/hooks";
import { call } from "../api";
import { go, settings } from "../state";
import { Dialog, textOf } from "../ui/Dialog";
import { IconButton, useTitle } from "../ui/parts";
import type { Conversation } from "./conversation";
import { changeDraft } from "./drafts";
import { asMarkdown, saveFile } from "./export";

export function Header({ conversation }: { conversation: Conversation }) {
  const dialog = useSignal<"rename" | "export" | "delete" | "options" | undefined>(undefined);
  const close = () => (dialog.value = undefined);
  const chat = conversation.chat.value;
  const title = chat?.title ?? "New chat";
  useTitle(title);

  async function remove() {
    await call("delete-chat", { id: conversation.id });
    changeDraft(conversation.id, { text: "", images: [] });
    go("#/chat", "replace");
  }
  function save(fields: FormData) {
    const format = textOf(fields, "format");
    const text = format === "md" ? asMarkdown(title, conversation.turns.value) : JSON.stringify(chat, null, 2);
    saveFile(`${title}.${format}`, new Blob([text]));
    return Promise.resolve();
  }
  return (
    <header class="chat-head">
      <h1>{title}</h1>
      {chat && (
        <>
          <IconButton icon={PencilLine} label="Rename the chat" onClick={() => (dialog.value = "rename")} />
          <IconButton icon={Download} label="Export the chat" onClick={() => (dialog.value = "export")} />
          <IconButton icon={Trash2} label="Delete the chat" onClick={() => (dialog.value = "delete")} />
        </>
      )}
      <IconButton icon={SlidersHorizontal} label="Chat options" onClick={() => (dialog.value = "options")} />

      {dialog.value === "rename" && (
        <Dialog
          title="Rename the chat"
          action="Rename"
          onAccept={(fields) => conversation.rename(textOf(fields, "title").trim() || title)}
          onClose={close}
        >
          <input name="title" aria-label="Title" defaultValue={title} maxLength={200} required />
        </Dialog>
      )}
      {dialog.value === "export" && (
        <Dialog title="Export the chat" action="Export" onAccept={save} onClose={close}>
          <label class="field">
            Format
            <select name="format">
              <option value="md">Markdown, of the versions on view</option>
              <option value="json">JSON, with every version</option>
            </select>
          </label>
        </Dialog>
      )}
      {dialog.value === "delete" && (
        <Dialog title="Delete this chat?" action="Delete" danger onAccept={remove} onClose={close}>
          <p>
            <strong>{title}</strong> cannot be brought back.
          </p>
        </Dialog>
      )}
      {dialog.value === "options" && <Options onClose={close} />}
    </header>
  );
}

function Options({ onClose }: { onClose: () => void }) {
  const { instructions, temperature } = useRef(settings.value).current; // as the dialog opened
  function accept(fields: FormData) {
    const text = textOf(fields, "instructions");
    const number = textOf(fields, "temperature") ? Number(textOf(fields, "temperature")) : null;
    // Only what was edited here: another window may have changed the rest.
    return call("settings", {
      ...(text !== instructions && { instructions: text }),
      ...(number !== temperature && { temperature: number }),
    });
  }
  return (
    <Dialog title="Options for all chats" action="Save" onAccept={accept} onClose={onClose}>
      <label class="field">
        Instructions
        <textarea name="instructions" rows={5} placeholder="Sent as the system message" defaultValue={instructions} />
      </label>
      <label class="field">
        Temperature, from 0 to 2
        <input
          name="temperature"
          type="number"
          min={0}
          max={2}
          step="any"
          placeholder="As in Settings, or the model's own"
          defaultValue={String(temperature ?? "")}
        />
      </label>
    </Dialog>
  );
}
