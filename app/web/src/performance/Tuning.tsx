import { useSignal } from "@preact/signals";
import { ChevronRight, Gauge, Zap } from "lucide-preact";
import { call } from "../api";
import { activity, library, tunings } from "../events";
import { figure, percent } from "../format";
import { hasEnded, TuningProgress } from "../models/Installations";
import type { KernelReport, Tuning } from "../types";
import { useAction } from "../ui/hooks";
import { Empty, Loaded, Section, Table } from "../ui/parts";
import { inPageWords } from "../words";

export function TuningSection() {
  const picked = useSignal("");
  const action = useAction();
  const installations = activity.value.value?.installations ?? [];
  const names = library.value.value?.served.map((one) => one.name) ?? [];
  const wanted = picked.value || installations.findLast((one) => one.model)?.model;
  const model = names.find((name) => name === wanted) ?? names[0];
  const job = installations.findLast((one) => one.model === model || one.name === model);
  const running = job !== undefined && !hasEnded(job);

  const controls = model && (
    <div class="row">
      <select aria-label="Model to tune" value={model} onChange={(event) => (picked.value = event.currentTarget.value)}>
        {names.map((name) => (
          <option key={name}>{name}</option>
        ))}
      </select>
      <button
        class="button"
        onClick={() => action.run(() => (running ? call("cancel", { name: job.name }) : call("tune", { name: model })))}
      >
        {!running && <Zap />} {running ? "Stop tuning" : "Tune"}
      </button>
    </div>
  );
  return (
    <Section title="Tuning" aside={controls}>
      {action.failure}
      {running && (
        <div class="card installation">
          {job.stage === "tuning" ? <TuningProgress {...job} /> : <p>Waiting for its turn.</p>}
        </div>
      )}
      {job?.error && (
        <p class="note sentence">{inPageWords(job.error)}. Tuning again carries on from what was found.</p>
      )}
      <Loaded from={tunings}>
        {(list) => {
          const tuning = list.find((one) => one.model === model);
          return tuning ? <Comparison {...tuning} /> : !running && <Untuned possible={model !== undefined} />;
        }}
      </Loaded>
    </Section>
  );
}

const Untuned = ({ possible }: { possible: boolean }) => (
  <div class="card">
    <Empty icon={Gauge} title={possible ? "No comparison for this model yet" : "There is no model to tune yet"}>
      <p>Tuning races variants of each kernel on this chip and keeps the fastest. The model's answers stay the same.</p>
    </Empty>
  </div>
);

function Comparison({ updated, report }: Tuning) {
  const when = new Date(updated).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  return (
    <div class="card comparison">
      <div class="races">
        <Race title="Reading a prompt" before={report.default.prefill_per_s} after={report.tuned.prefill_per_s} />
        <Race title="Writing a reply" before={report.default.decode_per_s} after={report.tuned.decode_per_s} />
      </div>
      <details>
        <summary>
          <ChevronRight /> Each kernel
          <span class="facts">
            {when} · {report.complete ? "the search is complete" : "tuning again carries the search on"}
          </span>
        </summary>
        <Kernels kernels={report.kernels} />
      </details>
    </div>
  );
}

function Race({ title, before, after }: { title: string; before: number; after: number }) {
  return (
    <div class="race">
      <div class="row spread">
        <h3>{title}</h3>
        <span class={after / before >= 1.02 ? "badge good" : "badge"}>{(after / before).toFixed(2)}×</span>
      </div>
      {Object.entries({ Default: before, Tuned: after }).map(([name, speed]) => (
        <div key={name} class="lane">
          <span>{name}</span>
          <div>
            <i class={name.toLowerCase()} style={{ width: percent(speed / Math.max(before, after)) }} />
          </div>
          <b>
            {figure(speed)} <small>tokens/s</small>
          </b>
        </div>
      ))}
    </div>
  );
}

function Kernels({ kernels }: { kernels: KernelReport[] }) {
  return (
    <Table
      label="Each kernel's times"
      columns={["Kernel", "Tokens", "Default, µs", "Tuned, µs", "Gain", "Of the limit"]}
      numbersFrom={2}
      rows={kernels.map(({ name, workload, settings, default_us, tuned_us, share_of_limit }) => [
        <code title={settings}>{name}</code>,
        workload,
        figure(default_us),
        figure(tuned_us),
        `${(default_us / tuned_us).toFixed(2)}×`,
        percent(share_of_limit),
      ])}
    />
  );
}
