import { CircleAlert, CircleCheck, KeyRound, X } from "lucide-preact";
import type { FunctionComponent } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { AgentsPage } from "./agents/AgentsPage";
import { apiKey, Refusal, request } from "./api";
import { ChatPage } from "./chat/ChatPage";
import { connect, connection, library } from "./events";
import { ModelsPage } from "./models/ModelsPage";
import { PerformancePage } from "./performance/PerformancePage";
import { SettingsPage } from "./settings/SettingsPage";
import { Sidebar } from "./Sidebar";
import { dismiss, go, notices, route } from "./state";
import { useAction } from "./ui/hooks";
import { Empty, Failure, IconButton, Loaded, Spinner } from "./ui/parts";
import { inPageWords } from "./words";

const pages = new Map<string, FunctionComponent>([
  ["chat", ChatPage],
  ["models", ModelsPage],
  ["agents", AgentsPage],
  ["performance", PerformancePage],
  ["settings", SettingsPage],
]);

export function App() {
  const main = useRef<HTMLElement>(null);
  const { connection: state, cause = "" } = connection.value;
  if (state === "locked") return <Unlock />;
  const Page = pages.get(route.value.page) ?? Landing;
  return (
    <div class="app">
      <button class="skip button" onClick={() => main.current?.focus()}>
        Skip to the page
      </button>
      <Sidebar />
      <main ref={main} tabIndex={-1}>
        {state === "refused" && <Failure cause={cause} />}
        {state === "lost" && (
          <p class="outage" role="alert">
            <Spinner /> The server is starting, or has stopped. This page carries on when it answers.
          </p>
        )}
        <Page />
        <Notices />
      </main>
    </div>
  );
}

/** Opens the chat if there is a model to chat with. */
function Landing() {
  const served = library.value.value?.served;
  useEffect(() => served && go(served.length > 0 ? "#/chat" : "#/models", "replace"), [served]);
  return (
    <div class="page">
      <Loaded from={library}>{() => null}</Loaded>
    </div>
  );
}

function Notices() {
  return (
    <div class="notices" role="status">
      {notices.value.map(({ text, failed }) => (
        <div key={text} class={failed ? "notice failed" : "notice"}>
          {failed ? <CircleAlert /> : <CircleCheck />}
          <p class="sentence">{inPageWords(text)}</p>
          <IconButton icon={X} label="Dismiss" onClick={() => dismiss(text)} />
        </div>
      ))}
    </div>
  );
}

function Unlock() {
  const field = useRef<HTMLInputElement>(null);
  const unlocking = useAction();
  async function unlock() {
    const key = field.current!.value.trim();
    field.current!.select();
    const wrong = new Error("that key is wrong");
    if (!/^[!-~]+$/.test(key)) throw wrong;
    await request("activity", undefined, undefined, key).catch((error: unknown) => {
      throw error instanceof Refusal && error.status === 401 ? wrong : error;
    });
    apiKey.set(key);
    connect();
  }
  return (
    <main class="unlock">
      <Empty icon={KeyRound} title="This server asks for its key" heading="h1">
        <p>{apiKey.get() ? "It no longer takes the one that this tab had." : "Whoever started the server chose it."}</p>
        <form class="row" onSubmit={unlocking.submit(unlock)}>
          <input ref={field} type="password" aria-label="API key" required autoFocus />
          <button class="button primary">Unlock</button>
        </form>
        {unlocking.failure}
      </Empty>
    </main>
  );
}
