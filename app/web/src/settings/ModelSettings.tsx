import { useSignal } from "@preact/signals";
import { ChevronRight } from "lucide-preact";
import { useEffect, useId } from "preact/hooks";
import { call } from "../api";
import { activity, library } from "../events";
import { notify } from "../state";
import type { Config, Preview, SettingKey } from "../types";
import { useAction, useQuery } from "../ui/hooks";
import { Failure } from "../ui/parts";
import { Cost } from "./Cost";
import { choicesOf, main, sampling, valuesOf, type Wording } from "./fields";

/** A refusal begins with the key's name. */
const labelled = (refusal: string) =>
  refusal.replace(/^[a-z-]+/, (name) => (main[name] ?? sampling[name])?.label ?? name);

/** The settings of one model, or else the general ones. Only what is edited here is saved. */
export function ModelSettings({ config, model }: { config: Config; model?: Config["models"][number] }) {
  const edits = useSignal<Record<string, string>>({});
  const applying = useAction();
  const keys = config.keys.filter((key) => (model ? key.for_one : key.for_all));
  const stored = model?.values ?? config.general;
  const changes = keys.flatMap((key) => {
    const typed = edits.value[key.name];
    const values = typed === undefined ? undefined : valuesOf(key, typed);
    return values && values.join("\n") !== (stored[key.name] ?? []).join("\n") ? [[key.name, values] as const] : [];
  });
  const body = { model: model?.name, values: Object.fromEntries(changes) };
  const preview = useQuery<Preview | null>("preview", { body, delay: 200, keep: true, again: library.value.value });

  // An edit stays in its field until the stream has the saved value.
  const applied = useSignal<Record<string, string>>({});
  useEffect(() => {
    if (changes.length === 0 && applied.value === edits.value) edits.value = {};
  });
  async function apply() {
    applied.value = edits.value;
    await call("config", body).catch((error: Error) => Promise.reject(new Error(labelled(error.message))));
    notify("The settings are saved, and apply from the next request");
  }

  const fields = (wordings: Record<string, Wording>) => (
    <div class="fields">
      {Object.entries(wordings).map(([name, wording]) => {
        const key = keys.find((one) => one.name === name);
        return (
          key && (
            <Field
              key={name}
              {...wording}
              setting={key}
              choices={choicesOf(key, config)}
              value={edits.value[name] ?? stored[name]?.join("\n") ?? ""}
              inherited={model && config.general[name]?.join(", ")}
              onInput={(text) => (edits.value = { ...edits.value, [name]: text })}
            />
          )
        );
      })}
    </div>
  );
  const others = keys.filter(({ name }) => !(name in main || name in sampling));
  const unapplied = activity.value.value?.hosted.find((one) => one.problem);
  return (
    <form class="card model-settings" onSubmit={applying.submit(apply)}>
      {fields(main)}
      <h3>Sampling</h3>
      {fields(sampling)}
      <details>
        <summary>
          <ChevronRight /> More settings
        </summary>
        {fields(Object.fromEntries(others.map(({ name, help }) => [name, { label: name, hint: help }])))}
      </details>
      <div class="outcome">
        {preview.error.value && !applying.failure && <Failure cause={labelled(preview.error.value)} />}
        {applying.failure}
        {unapplied && <Failure cause={`${unapplied.name} still runs as it did, since ${unapplied.problem}`} />}
        {preview.value.value && <Cost {...preview.value.value} changed={changes.length > 0} />}
        <div class="row end">
          <button type="button" class="button" disabled={changes.length === 0} onClick={() => (edits.value = {})}>
            Undo
          </button>
          <button class="button primary" disabled={changes.length === 0}>
            Apply
          </button>
        </div>
      </div>
    </form>
  );
}

interface FieldProps extends Wording {
  setting: SettingKey;
  choices?: Map<string, string>;
  value: string;
  inherited?: string;
  onInput: (text: string) => void;
}

function Field({ label, hint, setting, choices, value, inherited, onInput }: FieldProps) {
  const id = useId();
  const flagged = setting.flagged.length > 0;
  const shown = flagged ? setting.flagged.join("\n") || "true" : value;
  const unset = inherited ? `As for all models: ${choices?.get(inherited) ?? inherited}` : "Default";
  const common = {
    id,
    value: shown,
    disabled: flagged,
    "aria-describedby": `${id}-hint`,
    onInput: (event: Event) => onInput((event.currentTarget as HTMLInputElement).value),
  };
  return (
    <div class="field">
      <label for={id}>{label}</label>
      {choices ? (
        <select {...common}>
          {[...new Map([["", unset], ...choices, [shown, choices.get(shown) ?? (shown || unset)]])].map(
            ([word, title]) => (
              <option key={word} value={word}>
                {title}
              </option>
            ),
          )}
        </select>
      ) : setting.repeats || setting.form === "TEXT" || setting.form === "JINJA" || setting.form === "GBNF" ? (
        <textarea {...common} rows={1} placeholder={setting.repeats ? "One on each line" : unset} />
      ) : (
        <input {...common} placeholder={unset} spellcheck={false} />
      )}
      <p id={`${id}-hint`} class="facts">
        {flagged ? "The server was started with this, which outranks any setting." : hint}
      </p>
    </div>
  );
}
