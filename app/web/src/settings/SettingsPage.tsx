import "./settings.css";
import { useSignal } from "@preact/signals";
import { Download, FilePlus, FolderPlus, X } from "lucide-preact";
import { useRef } from "preact/hooks";
import { call, request } from "../api";
import { saveFile } from "../chat/export";
import { config, places } from "../events";
import { go, route } from "../state";
import type { Config, Place } from "../types";
import { useAction } from "../ui/hooks";
import { IconButton, Loaded, Page, Section } from "../ui/parts";
import { ModelSettings } from "./ModelSettings";
import { PlacePicker } from "./PlacePicker";

/** The route's item is a model's name, or nothing for all models. */
export function SettingsPage() {
  return (
    <Page title="Settings" lead="They last, and coding agents and the command line follow them too.">
      <Loaded from={config}>{(value) => <Content {...value} />}</Loaded>
    </Page>
  );
}

function Content(all: Config) {
  const model = all.models.find((one) => one.name === route.value.item);
  const target = (
    <select
      aria-label="Settings for"
      value={model?.name ?? ""}
      onChange={(event) => go(`#/settings/${encodeURIComponent(event.currentTarget.value)}`, "replace")}
    >
      <option value="">All models</option>
      {all.models.map(({ name }) => (
        <option key={name}>{name}</option>
      ))}
    </select>
  );
  return (
    <>
      <Section title="Running a model" aside={target}>
        <ModelSettings key={model?.name} config={all} model={model} />
      </Section>
      <Places />
      <Section title="Hugging Face token" aside="For private and gated models">
        <HubToken source={all.hub_token} />
      </Section>
      <Section title="Chats">
        <ExportAll />
      </Section>
    </>
  );
}

function Places() {
  const picking = useSignal<Place["kind"] | undefined>(undefined);
  const buttons = (
    <div class="row">
      <button class="button" onClick={() => (picking.value = "folder")}>
        <FolderPlus /> Add a folder
      </button>
      <button class="button" onClick={() => (picking.value = "model")}>
        <FilePlus /> Add a file
      </button>
    </div>
  );
  return (
    <Section title="Your own models" aside={buttons}>
      <Loaded from={places}>
        {(list) =>
          list.length > 0 ? (
            <ul class="card rows">
              {list.map((place) => (
                <PlaceRow key={place.kind + place.path} {...place} />
              ))}
            </ul>
          ) : (
            <p class="note">
              Hone looks in the folders of Hugging Face, LM Studio, Ollama and llama.cpp, and in any that you add.
            </p>
          )
        }
      </Loaded>
      {picking.value && <PlacePicker kind={picking.value} onClose={() => (picking.value = undefined)} />}
    </Section>
  );
}

function PlaceRow({ path, kind, missing, flagged }: Place) {
  const action = useAction();
  return (
    <li>
      <div class="about row">
        <code>{path}</code>
        <span class="badge">{kind === "folder" ? "Folder" : "Model"}</span>
        {missing && <span class="badge warning">Not there now</span>}
        {flagged && <span class="badge">Given when the server started</span>}
      </div>
      {!flagged && (
        <IconButton
          icon={X}
          label={`Stop looking at ${path}`}
          onClick={() => action.run(() => call("forget-place", { path, kind }))}
        />
      )}
      {action.failure}
    </li>
  );
}

const tokenStates = {
  none: "There is none. Make one under Access Tokens in your Hugging Face account; it needs only to read.",
  hone: "One is saved. It is never shown again.",
  login: "Hone uses the one that Hugging Face's own tools have saved, unless you give it another.",
  variable: "The server was started with one, which outranks any that is saved here.",
};

function HubToken({ source }: { source: Config["hub_token"] }) {
  const field = useRef<HTMLInputElement>(null);
  const action = useAction();
  const save = (token: string) => call("hub-token", { token }).then(() => (field.current!.value = ""));
  return (
    <form class="card panel" onSubmit={action.submit(() => save(field.current!.value))}>
      <p role="status">{tokenStates[source]}</p>
      <div class="row">
        <input ref={field} type="password" aria-label="Token" placeholder="hf_…" autoComplete="off" required />
        <button class="button">Save the token</button>
        {source === "hone" && (
          <button type="button" class="button" onClick={() => action.run(() => save(""))}>
            Remove it
          </button>
        )}
      </div>
      {action.failure}
    </form>
  );
}

function ExportAll() {
  const action = useAction();
  const save = async () => saveFile("Hone chats.json", await (await request("export")).blob());
  return (
    <div class="card panel">
      <div class="row spread">
        <p>One JSON file holds every chat, with all its versions and images.</p>
        <button class="button" onClick={() => action.run(save)}>
          <Download /> Export all chats
        </button>
      </div>
      {action.failure}
    </div>
  );
}
