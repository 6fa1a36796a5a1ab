import { ChevronLeft, ChevronRight, Pencil, RefreshCw } from "lucide-preact";
import { useRef } from "preact/hooks";
import { activity, connection, replies } from "../events";
import { count, duration, figure, plural } from "../format";
import type { LiveReply, Message } from "../types";
import { CopyButton, Failure, IconButton, Spinner } from "../ui/parts";
import { Draft } from "./Draft";
import { Images } from "./Images";
import { Markdown } from "./Markdown";
import type { Turn } from "./tree";

interface TurnProps {
  turn: Turn;
  sought?: boolean;
  show?: (index: number) => void; // unset, like each such function, while that is not possible
}

function Versions({ turn: { index, versions }, show }: TurnProps) {
  if (versions.length < 2) return null;
  const at = versions.indexOf(index);
  const step = (to?: number) => ({ disabled: !show || to === undefined, onClick: () => show?.(to!) });
  return (
    <div class="row versions" role="group" aria-label={`Version ${at + 1} of ${versions.length}`}>
      <IconButton icon={ChevronLeft} label="Earlier version" {...step(versions[at - 1])} />
      {at + 1} / {versions.length}
      <IconButton icon={ChevronRight} label="Later version" {...step(versions[at + 1])} />
    </div>
  );
}

interface QuestionProps extends TurnProps {
  draft?: string; // while it is being edited
  edit: (draft?: string) => void;
  save?: (content: string) => void;
}

export function Question({ draft, edit, save, ...props }: QuestionProps) {
  const { content, images } = props.turn.message;
  if (draft !== undefined) {
    return (
      <Draft
        label="Edit the message"
        text={draft}
        attached={images && <Images images={images} />}
        onInput={edit}
        onSend={save}
        onEscape={() => edit()}
      >
        <span class="hint">What you had stays, as an earlier version.</span>
        <button type="button" class="button" onClick={() => edit()}>
          Cancel
        </button>
        <button class="button primary" disabled={!save}>
          Save and send
        </button>
      </Draft>
    );
  }
  return (
    <article class={props.sought ? "question sought" : "question"} aria-label="You">
      <Images images={images} />
      {content && (
        <p tabIndex={content.length > 500 ? 0 : undefined} class={content.length > 500 ? "long" : undefined}>
          {content}
        </p>
      )}
      <div class="row tools">
        <Versions {...props} />
        <CopyButton text={content} label="Copy the message" />
        <IconButton icon={Pencil} label="Edit" disabled={!save} onClick={() => edit(content)} />
      </div>
    </article>
  );
}

function facts({ model, tokens, first_token_ms, writing_ms, ending, left_out }: Message): string {
  return [
    ending === "length" && "Reached the length limit",
    ending === "cancelled" && "Stopped",
    ending === undefined && "Interrupted",
    left_out && `The first ${left_out} messages did not fit the context`,
    tokens && writing_ms && `${figure((1000 * (tokens - 1)) / writing_ms)} tokens/s`,
    tokens && plural(tokens, "token"),
    first_token_ms !== undefined && `first after ${duration(first_token_ms / 1000)}`,
    model,
  ]
    .filter(Boolean)
    .join(" · ");
}

/** The reply as it grows, if it is `live`. It stays as it last was until its chat has been fetched again. */
function useGrowing({ index, message }: Turn, live?: string) {
  const last = useRef<LiveReply>();
  const now = live === undefined ? undefined : replies.value.get(live);
  if (live === undefined || now?.index === index) last.current = now;
  const { message: grown = message, unsaved = "" } = last.current ?? {};
  const writing = live !== undefined && connection.value.connection === "open" && !(unsaved && grown.ending);
  return { message: grown, unsaved, writing };
}

interface AnswerProps extends TurnProps {
  live?: string; // the id of its chat, while it is being written
  regenerate?: () => void;
  shorten?: () => void; // its question
}

export function Answer({ live, regenerate, shorten, ...props }: AnswerProps) {
  const { message, unsaved, writing } = useGrowing(props.turn, live);
  const { content, reasoning, error, too_long } = message;
  const thinking = writing && !content;
  return (
    <article class={props.sought ? "answer sought" : "answer"} aria-label="Reply" aria-busy={writing}>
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
      {error && !too_long && <Failure cause={error} retry={regenerate} />}
      {error && too_long && (
        <Failure cause={`${error}; shorten it, raise the context in Settings, or go on without it`} retry={regenerate}>
          <button class="button" onClick={shorten}>
            Shorten it
          </button>
        </Failure>
      )}
      {unsaved && <Failure cause={`not saved yet: ${unsaved}`} />}
      {!writing && (
        <div class="row tools">
          <Versions {...props} />
          {(content || !error) && (
            <>
              <CopyButton text={content} label="Copy the reply" />
              <IconButton icon={RefreshCw} label="Regenerate" disabled={!regenerate} onClick={regenerate} />
              <p class="facts">{facts(message)}</p>
            </>
          )}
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
