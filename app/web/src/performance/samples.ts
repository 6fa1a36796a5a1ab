// The last two minutes, worked out from the server's counters for as long as the interface is open.
import { signal } from "@preact/signals";
import { activity } from "../events";
import { sum } from "../format";
import type { Activity, Status } from "../types";

export const windowSeconds = 120;

export interface Sample {
  at: number; // seconds
  written: number; // tokens a second
  read?: number; // unset until the first step of a prompt has ended
  bandwidth: number; // bytes a second
  weights: number; // bytes
  cache: number;
  resident: number;
}

export const samples = signal<Sample[]>([]);

const isReading = ({ hosted }: Activity) =>
  hosted.some(({ status }) => status?.sessions.some((one) => one.read_tokens < one.prompt_tokens));

function sample(before: Activity, now: Activity, seconds: number, last?: Sample): Omit<Sample, "at"> {
  const loaded = now.hosted.flatMap(({ status, ...rest }) => (status ? { status, ...rest } : []));
  const rate = (counter: (status: Status, stepBytes: number) => number) =>
    sum(
      loaded.map(({ name, status, step_bytes }) => {
        const earlier = before.hosted.find((model) => model.name === name)?.status;
        return earlier ? Math.max(0, counter(status, step_bytes) - counter(earlier, step_bytes)) / seconds : 0;
      }),
    );
  // A step of a prompt may take many seconds, so its rate is by its own time, and holds until the next has ended.
  const reading = rate((status) => status.totals.prefill_microseconds) / 1e6;
  const measured = reading > 0 ? rate((status) => status.totals.prefill_tokens) / reading : undefined;
  return {
    written: rate((status) => status.totals.completion_tokens),
    read: measured ?? (!isReading(now) ? 0 : isReading(before) ? last?.read || undefined : undefined),
    bandwidth: rate((status, stepBytes) => status.totals.steps * stepBytes),
    weights: sum(loaded.map(({ status }) => status.memory.weights)),
    cache: sum(loaded.map(({ status: { memory } }) => memory.pages + memory.snapshots + memory.recurrent)),
    resident: now.resident_bytes,
  };
}

let previous: Activity | undefined;
activity.value.subscribe((now) => {
  if (!now) return;
  const at = now.clock_seconds;
  const seconds = at - (previous?.clock_seconds ?? at);
  if (previous && seconds >= 0 && seconds < 0.5) return;
  const recent = samples.peek().filter((past) => past.at < at && at - past.at < windowSeconds);
  const next = previous && seconds > 0 ? { at, ...sample(previous, now, seconds, recent.at(-1)) } : undefined;
  samples.value = next ? [...recent.map((past) => ({ ...past, read: past.read ?? next.read })), next] : [];
  previous = now;
});
