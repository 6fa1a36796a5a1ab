import { useSignal } from "@preact/signals";
import { MessageSquare, Power, Star, Trash2 } from "lucide-preact";
import { bytes, compact, context, roughly } from "../format";
import { activity } from "../state";
import type { LocalModel } from "../types";
import { Dialog } from "../ui/Dialog";
import { IconButton, Section } from "../ui/parts";
import { Capabilities, writes } from "./Capabilities";
import { ask, chatLink, isUnderWay } from "./Installations";

/** `chosen` is the default model; without one, the server cannot switch. */
export function LocalModels({ models, chosen }: { models: LocalModel[]; chosen?: string }) {
  return (
    <Section title="On this machine" aside="Other programs' models are used where they lie">
      <ul class="card local-models">
        {models.map((model) => (
          <Row key={model.name} model={model} chosen={chosen} />
        ))}
      </ul>
    </Section>
  );
}

function facts({ bytes: size, source, removable, details, capabilities }: LocalModel): string {
  const fit = details?.fit;
  return [
    details && `${compact(details.parameters)} parameters · ${details.quant}`,
    bytes(size),
    fit?.fits && `${context(fit.context)} context`,
    fit?.fits && writes(capabilities) && `≈ ${roughly(fit.decode_per_s)} tokens/s`,
    !removable && `from ${source}`,
  ]
    .filter(Boolean)
    .join(" · ");
}

function Row({ model, chosen }: { model: LocalModel; chosen?: string }) {
  const { name, path, details, capabilities, problem } = model;
  const deleting = useSignal(false);
  const hosted = activity.value.value?.hosted.find((one) => one.name === name);
  const usable = chosen !== undefined && !problem;
  return (
    <li>
      <div>
        <div class="row">
          <strong title={path}>{name}</strong>
          {name === chosen && <span class="badge accent">Default</span>}
          <Capabilities of={capabilities} />
          {hosted && <span class="badge good">{hosted.status ? "In memory" : "Loading"}</span>}
          {details && !details.fit.fits && <span class="badge warning">Too large for this memory</span>}
        </div>
        <p class="facts">{facts(model)}</p>
        {problem && <p class="problem sentence">{problem}</p>}
      </div>
      {usable && hosted && (
        <IconButton icon={Power} label={`Unload ${name}`} onClick={() => void ask("unload", name)} />
      )}
      {usable && writes(capabilities) && name !== chosen && (
        <IconButton icon={Star} label={`Make ${name} the default`} onClick={() => void ask("choose", name)} />
      )}
      {model.removable && (
        <IconButton
          icon={Trash2}
          label={`Delete ${name}`}
          disabled={isUnderWay(name)}
          onClick={() => (deleting.value = true)}
        />
      )}
      {usable && writes(capabilities) && (
        <a class="button" href={chatLink(name)} aria-label={`Chat with ${name}`}>
          <MessageSquare /> Chat
        </a>
      )}
      {deleting.value && (
        <Dialog
          title="Delete this model?"
          action="Delete"
          danger
          onAccept={() => ask("remove", name)}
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
