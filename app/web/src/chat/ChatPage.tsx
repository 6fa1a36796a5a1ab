import "./chat.css";
import "./markdown.css";
import { signal, useSignal } from "@preact/signals";
import { ArrowUp, Boxes, Lightbulb, MessageSquare, Square } from "lucide-preact";
import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import { messageOf } from "../api";
import icon from "../icon.svg";
import { change, go, library, notify, route, settings } from "../state";
import { Empty, Failure, type Parent } from "../ui/parts";
import { Conversation } from "./conversation";
import { Draft } from "./Draft";
import { Header } from "./Header";
import { ImagePicker, Images, readImage, useDrop } from "./Images";
import { Answer, Question } from "./Turns";

// What has been typed and not sent, by chat; it outlasts a visit to another page.
const drafts = signal<Record<string, string>>({});
const attachments = signal<Record<string, string[] | undefined>>({});

const openers = [
  "Explain what a key-value cache does in a transformer.",
  "Write a Python function that merges two sorted lists.",
  "Suggest a commit message for a change that fixes a race.",
];

/** The route's item is a chat's id, or nothing for a new chat, or "with:MODEL" for a new one with that model. */
function parse(item: string): { id: string; model?: string } {
  return item.startsWith("with:")
    ? { id: "", model: new URLSearchParams(`=${item.slice(5)}`).get("") ?? "" }
    : { id: item };
}

export function ChatPage() {
  const { item } = route.value;
  const { id, model } = parse(item);
  const shown = useSignal<Conversation | null | undefined>(undefined);
  const error = useSignal("");

  function load() {
    if (id && shown.value?.id === id) return;
    error.value = "";
    shown.value = id ? undefined : new Conversation();
    if (!id) return;
    Conversation.open(id).then(
      (conversation) => route.value.item === item && (shown.value = conversation),
      (cause) => (error.value = messageOf(cause)),
    );
  }
  useLayoutEffect(load, [item]);

  if (shown.value) return <Chat key={shown.value} conversation={shown.value} wanted={model} />;
  return (
    <div class="page">
      {error.value && <Failure cause={error.value} retry={load} />}
      {shown.value === null && (
        <Empty icon={MessageSquare} title="There is no such chat" heading="h1">
          <p>It may have been deleted.</p>
          <a class="button primary" href="#/chat">
            Start a new one
          </a>
        </Empty>
      )}
    </div>
  );
}

function Chat({ conversation, wanted }: { conversation: Conversation; wanted?: string }) {
  const messages = conversation.messages.value;
  const answering = conversation.answering.value;
  const served = library.value.value?.served;
  const picked = useSignal(wanted ?? messages.at(-1)?.model);
  const model = served?.find((name) => name === picked.value) ?? served?.[0];

  const draftKey = messages.length > 0 ? conversation.id : "";
  const draft = drafts.value[draftKey] ?? "";
  const type = (text: string) => (drafts.value = { ...drafts.value, [draftKey]: text });
  const images = attachments.value[draftKey] ?? [];
  const attach = (all: string[], key = draftKey) => (attachments.value = { ...attachments.value, [key]: all });
  const sees = model !== undefined && !!library.value.value?.seeing.includes(model);
  const ready = model !== undefined && !answering;

  async function addFiles(files: File[]) {
    if (!sees) return notify(`${model ?? "this model"} cannot see images`, true);
    for (const file of files) {
      await readImage(file).then(
        (url) => attach([...(attachments.value[draftKey] ?? []), url]),
        () => notify(`${file.name} is not an image that can be read`, true),
      );
    }
  }
  useDrop(addFiles);
  async function ask(text: string, index?: number) {
    if (!ready) return false;
    if (index === undefined) {
      type("");
      attach([]);
    }
    const asking = conversation.ask(model, text, index === undefined ? images : messages[index]?.images, index);
    go(`#/chat/${conversation.id}`, "replace");
    const kept = await asking;
    // It waits in the new chat that has taken this one's place.
    if (!kept && conversation.deleted) {
      drafts.value = { ...drafts.value, "": drafts.value[""] || text };
      attach([...(attachments.value[""] ?? []), ...images], "");
    }
    return kept;
  }
  const send = (text: string) => void ask(text);

  return (
    <>
      <Header conversation={conversation} />
      <Transcript turns={messages.length}>
        {messages.length === 0 && (served?.length === 0 ? <NoModel /> : <Welcome ask={send} />)}
        {messages.map((message, index) => {
          const last = index === messages.length - 1;
          return message.role === "user" ? (
            <Question key={index} message={message} edit={ready ? (text) => ask(text, index) : undefined} />
          ) : (
            <Answer
              key={index}
              message={message}
              writing={last && !!answering}
              regenerate={last && ready ? () => conversation.regenerate(model) : undefined}
            />
          );
        })}
      </Transcript>
      <div class="composer">
        {conversation.unanswered.value && <Failure cause={`nothing was replaced: ${conversation.unanswered.value}`} />}
        {conversation.unsaved.value && (
          <Failure cause={`not saved: ${conversation.unsaved.value}`} retry={conversation.save} />
        )}
        {!served && library.error.value && <Failure cause={library.error.value} retry={library.refresh} />}
        <Draft
          label="Message"
          text={draft}
          attached={
            images.length > 0 && (
              <Images images={images} remove={(index) => attach(images.filter((_, i) => i !== index))} />
            )
          }
          onFiles={(files) => void addFiles(files)}
          onInput={type}
          onSend={send}
          onEscape={() => answering?.abort()}
        >
          <select
            aria-label="Model"
            value={model}
            disabled={!model}
            onChange={(event) => (picked.value = event.currentTarget.value)}
          >
            {model ? served?.map((name) => <option key={name}>{name}</option>) : <option>No model</option>}
          </select>
          {sees && <ImagePicker onFiles={addFiles} />}
          <ReasoningSwitch />
          {answering ? (
            <button
              key="stop"
              type="button"
              class="send"
              aria-label="Stop"
              title="Stop (Esc)"
              onClick={() => answering.abort()}
            >
              <Square fill="currentColor" />
            </button>
          ) : (
            <button
              key="send"
              class="send"
              aria-label="Send"
              title="Send (Enter)"
              disabled={!ready || !(draft.trim() || images.length)}
            >
              <ArrowUp />
            </button>
          )}
        </Draft>
      </div>
    </>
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

/** Follows a growing reply, unless the reader has scrolled up. */
function Transcript({ turns, children }: Parent & { turns: number }) {
  const scroller = useRef<HTMLDivElement>(null);
  const following = useRef(true);
  const top = useRef(0);
  useLayoutEffect(() => void (following.current = true), [turns]);
  useEffect(() => void (following.current && scroller.current?.scrollTo(0, scroller.current.scrollHeight)));
  function onScroll() {
    const { scrollTop, scrollHeight, clientHeight } = scroller.current!;
    following.current = scrollHeight - scrollTop - clientHeight < 8 || (following.current && scrollTop >= top.current);
    top.current = scrollTop;
  }
  return (
    <div ref={scroller} class="scroller" onScroll={onScroll}>
      <div class="transcript" role={turns > 0 ? "log" : undefined}>
        {children}
      </div>
    </div>
  );
}

function Welcome({ ask }: { ask: (text: string) => void }) {
  return (
    <div class="welcome">
      <img src={icon} alt="" width={48} height={48} />
      <h2>What shall we work on?</h2>
      <p>The model runs on your own hardware, and your chats stay there.</p>
      <div class="openers">
        {openers.map((text) => (
          <button key={text} class="card" onClick={() => ask(text)}>
            {text}
          </button>
        ))}
      </div>
    </div>
  );
}

const NoModel = () => (
  <div class="welcome">
    <Empty icon={Boxes} title="There is no model here yet" heading="h2">
      <p>Hone offers the best one that this machine can run.</p>
      <a class="button primary" href="#/models">
        Choose a model
      </a>
    </Empty>
  </div>
);
