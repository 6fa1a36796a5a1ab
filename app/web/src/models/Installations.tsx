import { Check, X } from "lucide-preact";
import { useEffect, useRef } from "preact/hooks";
import { bytes, duration } from "../format";
import { act, activity, library } from "../state";
import type { Installation } from "../types";
import { Failure, IconButton, Progress, Spinner } from "../ui/parts";
import { writes } from "./Capabilities";

/** Asks the server to do something to a model, and shows the result at once. */
export async function ask(verb: "download" | "tune" | "cancel" | "remove" | "choose" | "unload", name: string) {
  const done = await act(verb, { name });
  await Promise.all([activity.refresh(), library.refresh()]);
  return done !== undefined;
}

export const hasEnded = ({ stage }: Installation) => stage === "done" || stage === "failed" || stage === "cancelled";

export function isUnderWay(name: string): boolean {
  return (
    activity.value.value?.installations.some((one) => !hasEnded(one) && [one.name, one.model].includes(name)) ?? false
  );
}

export function Installations() {
  const installations = activity.value.value?.installations ?? [];
  if (installations.length === 0) return null;
  return (
    <section class="installations" aria-label="Downloads and tuning">
      {installations.map((one) => (
        <Card key={one.name} {...one} />
      ))}
    </section>
  );
}

function Card(installation: Installation) {
  const { name, stage, model, error, tuned } = installation;
  const card = useRef<HTMLDivElement>(null);
  const ended = hasEnded(installation);
  useEffect(() => void (ended || card.current?.scrollIntoView({ block: "nearest", behavior: "smooth" })), []);
  const isEncoder = library.value.value?.models.some((one) => one.name === model && !writes(one.capabilities));
  const retry = () => void ask(model ? "tune" : "download", model || name);
  return (
    <div ref={card} class="card installation">
      <div class="row">
        <strong>{name}</strong>
        <Steps {...installation} />
        <IconButton icon={X} label={`${ended ? "Dismiss" : "Stop"} ${name}`} onClick={() => void ask("cancel", name)} />
      </div>
      {stage === "queued" && <p>Waiting for its turn.</p>}
      {stage === "downloading" && <DownloadProgress {...installation} />}
      {stage === "tuning" && <TuningProgress {...installation} />}
      {stage === "failed" && <Failure cause={error} retry={retry} />}
      {stage === "cancelled" && (
        <div class="row spread">
          <p>Stopped. It carries on from where it was.</p>
          <button class="button" onClick={retry}>
            Resume
          </button>
        </div>
      )}
      {stage === "done" && (
        <div class="row spread">
          <p role="status">
            {tuned ? "Tuned for this machine, and ready." : error ? `Ready, though ${error}.` : "Ready."}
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
