import { signal, useSignal } from "@preact/signals";
import { Check, X } from "lucide-preact";
import { useEffect, useRef } from "preact/hooks";
import { call } from "../api";
import { activity, library } from "../events";
import { bytes, duration } from "../format";
import type { Installation } from "../types";
import { useAction } from "../ui/hooks";
import { Failure, IconButton, Progress, Spinner } from "../ui/parts";
import { inPageWords } from "../words";
import { writes } from "./Capabilities";

export const hasEnded = ({ stage }: Installation) => stage === "done" || stage === "failed";

const installationOf = (name: string) => activity.value.value?.installations.find((one) => one.name === name);
const unfinishedOf = (name: string) => library.value.value?.unfinished.find((one) => one.name === name);

/** The downloads that show beside the button that began them, and so not at the top of the page. */
const shownInPlace = signal<string[]>([]);

/** A download's button and, once that is pressed, its progress or failure. */
export function useDownload(name: string) {
  const action = useAction();
  const pressed = useSignal(false);
  useEffect(() => () => void (shownInPlace.value = shownInPlace.value.filter((other) => other !== name)), [name]);
  const installation = installationOf(name);
  return {
    underWay: installation !== undefined && !hasEnded(installation),
    start() {
      pressed.value = true;
      shownInPlace.value = [...shownInPlace.value, name];
      action.run(() => call("download", { name }));
    },
    status: action.failure || (pressed.value && <Card name={name} reveal />),
  };
}

export function Installations() {
  const all = [...(activity.value.value?.installations ?? []), ...(library.value.value?.unfinished ?? [])];
  const names = [...new Set(all.map((one) => one.name))].filter((name) => !shownInPlace.value.includes(name));
  if (names.length === 0) return null;
  return (
    <section class="installations" aria-label="Downloads and tuning">
      {names.map((name) => (
        <Card key={name} name={name} />
      ))}
    </section>
  );
}

function Card({ name, reveal }: { name: string; reveal?: boolean }) {
  const action = useAction();
  const installation = installationOf(name);
  const unfinished = !installation || installation.stage === "failed" ? unfinishedOf(name) : undefined;
  if (!installation && !unfinished) return null;
  const { stage, model = "", error = "" } = installation ?? {};
  const ask = (verb: string, of = name) => action.run(() => call(verb, { name: of }));
  const retry = () => (model ? ask("tune", model) : ask("download"));
  return (
    <div class="card installation" role="group" aria-label={name}>
      <div class="row">
        <strong>{name}</strong>
        {installation && <Steps {...installation} />}
        {installation && !hasEnded(installation) && (
          <button class="button" aria-label={`Stop ${name}`} onClick={() => ask("cancel")}>
            Stop
          </button>
        )}
        {installation && hasEnded(installation) && (
          <IconButton icon={X} label={`Dismiss ${name}`} onClick={() => ask("cancel")} />
        )}
      </div>
      {stage === "queued" && <p>Waiting for its turn.</p>}
      {installation?.stage === "downloading" && <DownloadProgress {...installation} />}
      {installation?.stage === "tuning" && <TuningProgress {...installation} />}
      {stage === "failed" && <Failure cause={error} retry={retry} reveal={reveal} />}
      {installation?.stage === "done" && <Ready {...installation} />}
      {unfinished && (
        <div class="row spread">
          <p>
            Unfinished: {bytes(unfinished.bytes)}
            {unfinished.bytes < unfinished.total && ` of ${bytes(unfinished.total)}`} on the disk
          </p>
          <div class="row">
            <button class="button" aria-label={`Delete the files of ${name}`} onClick={() => ask("discard")}>
              Delete
            </button>
            {!installation && (
              <button class="button" aria-label={`Resume ${name}`} onClick={retry}>
                Resume
              </button>
            )}
          </div>
        </div>
      )}
      {action.failure}
    </div>
  );
}

function Ready({ model, error, tuned }: Installation) {
  const isEncoder = library.value.value?.models.some((one) => one.name === model && !writes(one.capabilities));
  return (
    <div class="row spread">
      <p role="status">
        {tuned ? "Tuned for this machine, and ready." : error ? `Ready, though ${inPageWords(error)}.` : "Ready."}
      </p>
      {!isEncoder && (
        <div class="row">
          {tuned && (
            <a class="button" href="#/performance">
              See the tuning
            </a>
          )}
          <a class="button primary" href={chatLink(model)}>
            Start a chat
          </a>
        </div>
      )}
    </div>
  );
}

export const chatLink = (model: string) => `#/chat/with:${encodeURIComponent(model)}`;

function Steps({ stage, model, tuned }: Installation) {
  const steps = [
    { title: "Download", done: model !== "", running: stage === "downloading" },
    { title: "Tune", done: tuned, running: stage === "tuning" },
    { title: "Ready", done: stage === "done", running: false },
  ];
  return (
    <ol class="steps">
      {steps.map(({ title, done, running }) => (
        <li key={title} class={done ? "done" : ""} aria-current={running ? "step" : undefined}>
          {running ? <Spinner /> : done ? <Check /> : <i class="dot off" />}
          {title}
        </li>
      ))}
    </ol>
  );
}

/** Bytes a second, over about the last ten seconds. */
function useRate(done: number): number | undefined {
  const seen = useRef<{ at: number; done: number }[]>([]);
  const now = performance.now() / 1000;
  seen.current = seen.current.filter((past) => now - past.at < 10 && past.done <= done && past.done > 0);
  seen.current.push({ at: now, done });
  const [first] = seen.current;
  return first && now - first.at > 1.5 && done > first.done ? (done - first.done) / (now - first.at) : undefined;
}

function DownloadProgress({ name, done, total }: Installation) {
  const rate = useRate(done);
  return (
    <>
      <Progress label={`Downloading ${name}`} fraction={total > 0 ? done / total : undefined} />
      <div class="row spread">
        <p>{total > 0 ? `${bytes(done)} of ${bytes(total)}` : "Asking the hub"}</p>
        {rate && <p>{`${bytes(rate)}/s · ${duration((total - done) / rate)} left`}</p>}
      </div>
    </>
  );
}

export function TuningProgress({ name, done, total, kernel }: Installation) {
  return (
    <>
      <Progress label={`Tuning ${name}`} fraction={kernel ? done / total : undefined} />
      <div class="row spread">
        <p>
          {kernel ? "Racing variants of " : "Timing the model and its kernels on this chip"}
          <code>{kernel}</code>
        </p>
        <p>{done} s · a chat or an agent's request ends this early</p>
      </div>
    </>
  );
}
