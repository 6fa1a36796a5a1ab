import { useSignal } from "@preact/signals";
import { FolderOpen, ListX, MessageSquare, Power, Settings, Star, Trash2 } from "lucide-preact";
import { call } from "../api";
import { activity } from "../events";
import { bytes, compact, context } from "../format";
import { PlacePicker } from "../settings/PlacePicker";
import type { LocalModel } from "../types";
import { Dialog } from "../ui/Dialog";
import { useAction } from "../ui/hooks";
import { IconButton, Section } from "../ui/parts";
import { inPageWords } from "../words";
import { Capabilities, writes } from "./Capabilities";
import { contextOf, Facts, FitWarning, speedOf } from "./Fit";
import { chatLink } from "./Installations";

/** `chosen` is the default model; without one, the server cannot switch. */
export function LocalModels({ models, chosen }: { models: LocalModel[]; chosen?: string }) {
  const picking = useSignal(false);
  const add = chosen !== undefined && (
    <button class="button" onClick={() => (picking.value = true)}>
      <FolderOpen /> Add a file
    </button>
  );
  return (
    <Section title="On this machine" aside={add}>
      {models.length > 0 ? (
        <ul class="card rows">
          {models.map((model) => (
            <Row key={model.name} model={model} chosen={chosen} />
          ))}
        </ul>
      ) : (
        <p class="note">
          Nothing yet. Hone uses your own files where they lie, and those of LM Studio, Ollama and llama.cpp too.
        </p>
      )}
      {picking.value && <PlacePicker kind="model" onClose={() => (picking.value = false)} />}
    </Section>
  );
}

function Row({ model, chosen }: { model: LocalModel; chosen?: string }) {
  const { name, path, source, removable, added, details, capabilities, problem } = model;
  const deleting = useSignal(false);
  const action = useAction();
  const ask = (verb: string) => () => action.run(() => call(verb, { name }));
  const hosted = activity.value.value?.hosted.find((one) => one.name === name);
  const usable = chosen !== undefined && !problem;
  const fit = details?.fit;
  return (
    <li aria-label={name}>
      <div class="about">
        <div class="row">
          <strong title={path}>{name}</strong>
          {name === chosen && <span class="badge accent">Default</span>}
          <Capabilities of={capabilities} />
          {hosted && <span class="badge good">{hosted.status ? "In memory" : "Loading"}</span>}
          <FitWarning fit={hosted?.status && fit ? { ...fit, fits: true, context: hosted.context } : fit} />
        </div>
        <Facts
          of={[
            details && `${compact(details.parameters)} parameters · ${details.quant}`,
            bytes(model.bytes),
            hosted?.status ? `${context(hosted.context)} context` : fit?.fits && `${contextOf(fit)} context`,
            fit && speedOf(fit),
            !removable && `from ${source}`,
          ]}
        />
        {problem && <p class="problem sentence">{inPageWords(problem)}</p>}
      </div>
      {usable && hosted && <IconButton icon={Power} label={`Unload ${name}`} onClick={ask("unload")} />}
      {usable && writes(capabilities) && name !== chosen && (
        <IconButton icon={Star} label={`Make ${name} the default`} onClick={ask("choose")} />
      )}
      {chosen !== undefined && capabilities && (
        <a
          class="icon-button"
          href={`#/settings/${encodeURIComponent(name)}`}
          aria-label={`Settings of ${name}`}
          title="Settings"
        >
          <Settings />
        </a>
      )}
      {removable && <IconButton icon={Trash2} label={`Delete ${name}`} onClick={() => (deleting.value = true)} />}
      {added && (
        <IconButton
          icon={ListX}
          label={`Take ${name} off the list`}
          onClick={() => action.run(() => call("forget-place", { path, kind: "model" }))}
        />
      )}
      {usable && writes(capabilities) && (
        <a class="button" href={chatLink(name)} aria-label={`Chat with ${name}`}>
          <MessageSquare /> Chat
        </a>
      )}
      {action.failure}
      {deleting.value && (
        <Dialog
          title="Delete this model?"
          action="Delete"
          danger
          onAccept={() => call("remove", { name })}
          onClose={() => (deleting.value = false)}
        >
          <p>
            This removes <strong>{name}</strong> from the disk, where it takes {bytes(model.bytes)}. Your chats stay.
          </p>
        </Dialog>
      )}
    </li>
  );
}
