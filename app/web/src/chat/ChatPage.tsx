import "./chat.css";
import "./markdown.css";
import { useSignal, useSignalEffect } from "@preact/signals";
import { Boxes, MessageSquare } from "lucide-preact";
import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import { messageOf } from "../api";
import { library } from "../events";
import icon from "../icon.svg";
import { go, notify, route } from "../state";
import { Empty, Failure } from "../ui/parts";
import { Composer } from "./Composer";
import { Conversation, type Question } from "./conversation";
import { changeDraft, draftOf, moveDraft, prependToDraft } from "./drafts";
import { Header } from "./Header";
import { Transcript } from "./Transcript";

const openers = [
  "Explain what a key-value cache does in a transformer.",
  "Write a Python function that merges two sorted lists.",
  "Suggest a commit message for a change that fixes a race.",
];

/** The route's item is a chat's id, or nothing for a new chat, or "with:MODEL" for a new one with that model. */
export function ChatPage() {
  const { item } = route.value;
  const model = item.startsWith("with:") ? item.slice("with:".length) : undefined;
  const id = model === undefined ? item : "";
  const held = useRef<Conversation>();
  // A new chat keeps its view when it gets its address.
  const lastId = useRef(id);
  if (!held.current || (id ? held.current.id !== id : lastId.current !== "")) held.current = new Conversation(id);
  lastId.current = id;
  const conversation = held.current;
  useEffect(() => conversation.follow(), [conversation]);
  useLayoutEffect(() => {
    if (model === undefined) return;
    changeDraft("", { model });
    go("#/chat", "replace");
  }, [model]);

  if (conversation.isNew.value || conversation.chat.value !== undefined)
    return <Chat key={conversation.id} conversation={conversation} />;
  return (
    <div class="page">
      {conversation.error.value && <Failure cause={conversation.error.value} retry={conversation.fetch} />}
    </div>
  );
}

function Chat({ conversation }: { conversation: Conversation }) {
  const served = library.value.value?.served;
  const turns = conversation.turns.value;
  const draftKey = conversation.isNew.value ? "" : conversation.id;
  const refused = useSignal("");
  const picked = useSignal<string | undefined>(undefined);
  useSignalEffect(() => void (picked.value = draftOf(conversation.isNew.value ? "" : conversation.id).model));
  const wanted = picked.value ?? turns.at(-1)?.message.model;
  const model = served?.find(({ name }) => name === wanted) ?? served?.[0];

  const existed = useRef(false);
  useSignalEffect(() => {
    existed.current ||= !!conversation.chat.value;
    if (conversation.chat.value !== null || !existed.current) return;
    existed.current = false;
    moveDraft(conversation.id, "");
    go("#/chat", "replace");
    notify("the chat was deleted");
  });

  /** False if the server did not take it. */
  async function ask(parent: number, question?: Question): Promise<boolean> {
    if (!model || conversation.busy.value) return false;
    refused.value = "";
    const wasNew = conversation.isNew.value;
    try {
      await conversation.ask(model.name, parent, question);
    } catch (error) {
      refused.value = messageOf(error);
      return false;
    }
    if (wasNew) moveDraft("", conversation.id);
    if (wasNew && route.value.page === "chat" && !route.value.item) go(`#/chat/${conversation.id}`, "replace");
    return true;
  }

  async function send(text: string, images: string[]) {
    if (!model || conversation.busy.value) return;
    changeDraft(draftKey, { text: "", images: [] });
    const taken = await ask(turns.at(-1)?.index ?? -1, { content: text, images });
    if (!taken) prependToDraft(conversation.chat.value === null ? "" : draftKey, { text, images });
  }

  if (conversation.chat.value === null) return <NoChat />;
  return (
    <>
      <Header conversation={conversation} />
      <Transcript conversation={conversation} ask={model && !conversation.busy.value ? ask : undefined}>
        {served?.length === 0 ? <NoModel /> : <Welcome ask={(text) => void ask(-1, { content: text })} />}
      </Transcript>
      <Composer conversation={conversation} draftKey={draftKey} model={model} send={(...all) => void send(...all)}>
        {refused.value && <Failure cause={refused.value} />}
        {library.error.value && <Failure cause={library.error.value} />}
      </Composer>
    </>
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
      <p>Hone offers the best one that this machine can run, and also runs files that you have.</p>
      <a class="button primary" href="#/models">
        Choose a model
      </a>
    </Empty>
  </div>
);

const NoChat = () => (
  <div class="page">
    <Empty icon={MessageSquare} title="There is no such chat" heading="h1">
      <p>It may have been deleted.</p>
      <a class="button primary" href="#/chat">
        Start a new one
      </a>
    </Empty>
  </div>
);
