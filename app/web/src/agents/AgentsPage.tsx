import "./agents.css";
import { GitFork } from "lucide-preact";
import { call } from "../api";
import { agents, library, trees } from "../events";
import { notify } from "../state";
import type { Agent, Tree } from "../types";
import { useAction } from "../ui/hooks";
import { CopyButton, Empty, Loaded, Page, Section } from "../ui/parts";
import { PrefixTree } from "./PrefixTree";
import { Sessions } from "./Sessions";

export function AgentsPage() {
  const model = library.value.value?.served[0]?.name;
  return (
    <Page title="Agents" lead="Point coding agents at this server. They share one model and one cache.">
      <Section
        title="Connections"
        aside={model ? `Agents connect to ${model}` : <a href="#/models">Get a model first</a>}
      >
        <Loaded from={agents}>
          {(list) => (
            <ul class="agents">
              {list.map((agent) => (
                <AgentCard key={agent.name} {...agent} possible={model !== undefined} />
              ))}
            </ul>
          )}
        </Loaded>
      </Section>
      <Section title="Shared cache" aside="Each stretch is computed and stored once, for all that go on from it">
        <Loaded from={trees}>{(list) => <Trees trees={list.filter((tree) => tree.prefixes.length > 0)} />}</Loaded>
      </Section>
      <Sessions trees={trees.value.value ?? []} />
    </Page>
  );
}

function Trees({ trees }: { trees: Tree[] }) {
  if (trees.length > 0) return trees.map((tree) => <PrefixTree key={tree.model} {...tree} />);
  return (
    <div class="card">
      <Empty icon={GitFork} title="Nothing is cached in a loaded model">
        <p>As chats and agents run, their prompts appear here as a tree, with what they have in common as its trunk.</p>
      </Empty>
    </div>
  );
}

function AgentCard({ name, title, install, installed, connected, model, possible }: Agent & { possible: boolean }) {
  const action = useAction();
  const button = (verb: string, route: "connect" | "disconnect") => (
    <button
      key={verb}
      class="button"
      aria-label={`${verb} ${title}`}
      disabled={route === "connect" && !possible}
      onClick={() =>
        action.run(async () => {
          const { files } = await call<{ files: string[] }>(route, { name });
          notify(`${route === "connect" ? "Wrote" : "Undid Hone's changes to"} ${files.join(" and ")}`);
        })
      }
    >
      {verb}
    </button>
  );
  const [tone, words] = model
    ? ["ready", "Connected"]
    : connected
      ? ["busy", "No longer points here"]
      : ["off", installed ? "Installed" : "Not found here"];
  const command = installed ? (model ? name : `hone launch ${name}`) : install;
  return (
    <li class={model ? "card agent connected" : "card agent"}>
      <div class="row spread">
        <div>
          <h3>{title}</h3>
          <p class="pulse" title={model ?? undefined}>
            <i class={`dot ${tone}`} />
            {words}
          </p>
        </div>
        {connected ? button("Disconnect", "disconnect") : button("Connect", "connect")}
      </div>
      {connected && !model && (
        <div class="row spread">
          <p class="facts">Its settings name another address, key or model.</p>
          {button("Reconnect", "connect")}
        </div>
      )}
      {action.failure}
      <div class="command">
        <code>{command}</code>
        <CopyButton text={command} label={`Copy the command that ${installed ? "starts" : "installs"} ${title}`} />
      </div>
    </li>
  );
}
