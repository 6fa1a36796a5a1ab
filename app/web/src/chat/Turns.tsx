import { useSignal } from "@preact/signals";
import { ChevronRight, Pencil, RefreshCw } from "lucide-preact";
import { count, duration, figure, plural } from "../format";
import { activity } from "../state";
import type { Message } from "../types";
import { CopyButton, Failure, IconButton, Spinner } from "../ui/parts";
import { Draft } from "./Draft";
import { Images } from "./Images";
import { Markdown } from "./Markdown";

/** `edit` is unset while that is not possible, and gives false if the edit was undone. */
export function Question({ message, edit }: { message: Message; edit?: (text: string) => Promise<boolean> }) {
  const { content, images } = message;
  const draft = useSignal<string | undefined>(undefined);
  const close = () => (draft.value = undefined);
  if (edit && draft.value !== undefined) {
    const send = (text: string) => {
      close();
      void edit(text).then((kept) => kept || (draft.value = text));
    };
    return (
      <Draft
        label="Edit the message"
        text={draft.value}
        attached={images && <Images images={images} />}
        onInput={(text) => (draft.value = text)}
        onSend={send}
        onEscape={close}
      >
        <span class="hint">What follows this message will be replaced.</span>
        <button type="button" class="button" onClick={close}>
          Cancel
        </button>
        <button class="button primary">Save and send</button>
      </Draft>
    );
  }
  return (
    <article class="question" aria-label="You">
      <Images images={images} />
      {content && <p>{content}</p>}
      <div class="row tools">
        <CopyButton text={content} label="Copy the message" />
        <IconButton icon={Pencil} label="Edit" disabled={!edit} onClick={() => (draft.value = content)} />
      </div>
    </article>
  );
}

function facts({ model, tokens, first_token_ms, writing_ms, ending }: Message): string {
  return [
    ending === "length" && "Reached the length limit",
    ending === "cancelled" && "Stopped",
    ending === undefined && "Interrupted",
    tokens && writing_ms && `${figure((1000 * (tokens - 1)) / writing_ms)} tokens/s`,
    tokens && plural(tokens, "token"),
    first_token_ms !== undefined && `first after ${duration(first_token_ms / 1000)}`,
    model,
  ]
    .filter(Boolean)
    .join(" · ");
}

export function Answer(props: { message: Message; writing: boolean; regenerate?: () => void }) {
  const { message, writing, regenerate } = props;
  const { content, reasoning, error } = message;
  const thinking = writing && !content;
  return (
    <article class="answer" aria-label="Reply" aria-busy={writing}>
      {reasoning && (
        <details class="reasoning">
          <summary>
            <ChevronRight />
            {thinking ? "Thinking" : "Reasoning"}
            {thinking && <span class="glimpse">{reasoning.trimEnd().split("\n").at(-1)}</span>}
          </summary>
          <Markdown text={reasoning} />
        </details>
      )}
      {thinking && !reasoning && <Waiting model={message.model} />}
      <Markdown text={content} />
      {error && <Failure cause={error} retry={regenerate} />}
      {!writing && (content || !error) && (
        <div class="row tools">
          <CopyButton text={content} label="Copy the reply" />
          {regenerate && <IconButton icon={RefreshCw} label="Regenerate" onClick={regenerate} />}
          <p class="facts">{facts(message)}</p>
        </div>
      )}
    </article>
  );
}

function Waiting({ model }: { model?: string }) {
  const status = activity.value.value?.hosted.find((one) => one.name === model)?.status;
  const [only, other] = status?.sessions ?? [];
  const progress = only && !other ? `, ${count(only.read_tokens)} of ${count(only.prompt_tokens)} tokens` : "";
  return (
    <p class="waiting">
      <Spinner /> {status ? `Reading${progress}` : "Loading the model"}
    </p>
  );
}
