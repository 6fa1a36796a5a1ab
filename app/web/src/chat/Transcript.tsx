import { useSignal } from "@preact/signals";
import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import { messageOf } from "../api";
import { notify, route } from "../state";
import type { Parent } from "../ui/parts";
import type { Conversation, Question as Asked } from "./conversation";
import { Answer, Question } from "./Turns";

const firstDrawn = 30; // of the latest messages. The others follow once those are on the screen

interface Props extends Parent {
  conversation: Conversation;
  ask?: (parent: number, question?: Asked) => Promise<boolean>; // unset while that is not possible
}

/** The branch that is on view, or else its children. It follows a growing reply, unless the reader has scrolled up. */
export function Transcript({ conversation, ask, children }: Props) {
  const turns = conversation.turns.value;
  const writing = conversation.writing.value;
  const editing = useSignal<{ index: number; text: string } | undefined>(undefined);
  const show = (index: number) =>
    void conversation.show(index).catch((error: unknown) => notify(messageOf(error), true));

  const skipped = useSignal(Math.max(0, turns.length - firstDrawn));
  useEffect(() => {
    if (skipped.value === 0) return;
    const timer = setTimeout(() => (skipped.value = Math.max(0, skipped.value - 8 * firstDrawn)), 20);
    return () => clearTimeout(timer);
  }, [skipped.value]);

  const scroller = useRef<HTMLDivElement>(null);
  const following = useRef(true);
  const top = useRef(0);
  useLayoutEffect(() => void (writing !== undefined && (following.current = true)), [writing]);
  useLayoutEffect(() => {
    const box = scroller.current!;
    const observer = new ResizeObserver(() => following.current && box.scrollTo(0, box.scrollHeight));
    for (const element of [box, box.firstElementChild!]) observer.observe(element);
    return () => observer.disconnect();
  }, []);
  function onScroll() {
    const { scrollTop, scrollHeight, clientHeight } = scroller.current!;
    following.current = scrollHeight - scrollTop - clientHeight < 8 || (following.current && scrollTop >= top.current);
    top.current = scrollTop;
  }

  // A search leads to one message, which may be on another branch.
  const { part } = route.value;
  const sought = part ? Number(part) : undefined;
  const found = turns.some((turn) => turn.index === sought);
  useEffect(() => void (sought !== undefined && !found && show(sought)), [sought]);
  useEffect(() => {
    if (!found || skipped.value > 0) return;
    following.current = false;
    scroller.current?.querySelector(".sought")?.scrollIntoView({ block: "start" });
  }, [sought, found, skipped.value]);

  return (
    <div ref={scroller} class="scroller" onScroll={onScroll}>
      <div class="transcript" role={turns.length > 0 ? "log" : undefined}>
        {turns.length === 0 && children}
        {turns.slice(Math.min(skipped.value, Math.max(0, turns.length - firstDrawn))).map((turn) => {
          const { index, parent, message } = turn;
          const common = { turn, sought: index === sought, show: conversation.busy.value ? undefined : show };
          if (message.role === "assistant") {
            const shorten = () =>
              (editing.value = { index: parent, text: conversation.chat.value!.messages[parent]!.content });
            return (
              <Answer
                key={`${parent} reply`}
                {...common}
                live={index === writing ? conversation.id : undefined}
                regenerate={ask && (() => void ask(parent))}
                shorten={shorten}
              />
            );
          }
          const save = async (content: string) =>
            (await ask?.(parent, { content, images: message.images })) && (editing.value = undefined);
          return (
            <Question
              key={`${parent} question`}
              {...common}
              draft={editing.value?.index === index ? editing.value.text : undefined}
              edit={(text) => (editing.value = text === undefined ? undefined : { index, text })}
              save={ask && ((content) => void save(content))}
            />
          );
        })}
      </div>
    </div>
  );
}
