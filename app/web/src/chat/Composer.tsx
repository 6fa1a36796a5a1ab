import { ArrowUp, Lightbulb, Square } from "lucide-preact";
import { useEffect } from "preact/hooks";
import { messageOf } from "../api";
import { library } from "../events";
import { context, count, sum } from "../format";
import { change, notify, settings } from "../state";
import type { Library } from "../types";
import type { Parent } from "../ui/parts";
import type { Conversation } from "./conversation";
import { Draft } from "./Draft";
import { changeDraft, draftOf } from "./drafts";
import { ImagePicker, Images, readImage, useDrop } from "./Images";
import type { Turn } from "./tree";

interface Props extends Parent {
  conversation: Conversation;
  draftKey: string;
  model?: Library["served"][number];
  send: (text: string, images: string[]) => void;
}

/** The box for the next message. Its children stand above it. */
export function Composer({ conversation, draftKey, model, send, children }: Props) {
  const { text, images } = draftOf(draftKey);
  const busy = conversation.busy.value;
  const stop = () => void conversation.stop().catch((error: unknown) => notify(messageOf(error), true));

  useEffect(() => {
    function onKeyDown(event: KeyboardEvent) {
      const ours = event.key === "Escape" && !event.isComposing && !document.querySelector("dialog[open]");
      if (ours && conversation.busy.value) stop();
    }
    addEventListener("keydown", onKeyDown);
    return () => removeEventListener("keydown", onKeyDown);
  }, [conversation]);

  async function addFiles(files: File[]) {
    if (!model?.vision) return notify(`${model?.name ?? "this model"} cannot see images`, true);
    for (const file of files) {
      await readImage(file).then(
        (url) => changeDraft(draftKey, { images: [...draftOf(draftKey).images, url] }),
        () => notify(`${file.name} is not an image that can be read`, true),
      );
    }
  }
  useDrop(addFiles);

  const remove = (index: number) => changeDraft(draftKey, { images: images.toSpliced(index, 1) });
  return (
    <div class="composer">
      {children}
      <Draft
        label="Message"
        text={text}
        attached={images.length > 0 && <Images images={images} remove={remove} />}
        onFiles={(files) => void addFiles(files)}
        onInput={(typed) => changeDraft(draftKey, { text: typed })}
        onSend={(typed) => send(typed, images)}
      >
        <select
          aria-label="Model"
          value={model?.name}
          disabled={!model}
          onChange={(event) => changeDraft(draftKey, { model: event.currentTarget.value })}
        >
          {library.value.value?.served.map(({ name }) => (
            <option key={name}>{name}</option>
          ))}
          {!model && <option>No model</option>}
        </select>
        {model?.vision && <ImagePicker onFiles={addFiles} />}
        <ReasoningSwitch />
        {model && <ContextMeter turns={conversation.turns.value} draft={text} tokens={model.context} />}
        {busy ? (
          // It takes the place of Send, so the second click of a double one is not meant for it.
          <button
            key="stop"
            type="button"
            class="send"
            aria-label="Stop"
            title="Stop (Esc)"
            onClick={(event) => event.detail < 2 && stop()}
          >
            <Square fill="currentColor" />
          </button>
        ) : (
          <button
            key="send"
            class="send"
            aria-label="Send"
            title="Send (Enter)"
            disabled={!model || !(text.trim() || images.length)}
          >
            <ArrowUp />
          </button>
        )}
      </Draft>
    </div>
  );
}

function ReasoningSwitch() {
  const { reasoning } = settings.value;
  return (
    <button
      type="button"
      class="chip"
      title="Lets a model that can reason do so before it answers"
      aria-pressed={reasoning}
      onClick={() => void change({ reasoning: !reasoning })}
    >
      <Lightbulb /> Think
    </button>
  );
}

const charactersPerToken = 4;

/** What the latest reply was counted at, and an estimate of what has come since. */
function ContextMeter({ turns, draft, tokens }: { turns: Turn[]; draft: string; tokens: number }) {
  const messages = turns.map((turn) => turn.message);
  const latest = messages.findLastIndex((message) => message.prompt_tokens);
  const counted = (messages[latest]?.prompt_tokens ?? 0) + (messages[latest]?.tokens ?? 0);
  const later = messages.slice(latest + 1).filter((_, index, all) => !all[index + 1]?.too_long);
  const guessed = Math.ceil(
    sum([draft.length, ...later.map((message) => message.content.length)]) / charactersPerToken,
  );
  const used = counted + guessed;
  const words = `${guessed > 0 ? "about " : ""}${count(used)} of ${count(tokens)} tokens`;
  return (
    <div
      class={used > 0.85 * tokens ? "meter full" : "meter"}
      role="meter"
      aria-label="Context"
      aria-valuemax={tokens}
      aria-valuenow={Math.min(used, tokens)}
      aria-valuetext={words}
      title={`Context: ${words}. Once it is full, the oldest messages are left out.`}
    >
      <i style={{ "--used": `${(100 * used) / tokens}%` }} />
      {guessed > 0 && "≈ "}
      {count(used)} / {context(tokens)}
    </div>
  );
}
