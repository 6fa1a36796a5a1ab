import { bytes, context, percent } from "../format";
import { contextOf, speedOf } from "../models/Fit";
import type { Fit, Preview } from "../types";

const memoryOf = (fit: Fit) => fit.model_bytes + fit.cache_bytes;

function caveat(fit: Fit): string {
  if (!fit.fits) return `It needs ${bytes(fit.model_bytes)} before any context, so it would not load.`;
  if (fit.streams) return "Its experts would be read from the disk, which is slow.";
  if (fit.context === fit.wanted_context) return "";
  return `The whole ${context(fit.wanted_context)} would take ${bytes(fit.model_bytes + fit.wanted_cache_bytes)}.`;
}

/** What a model takes with one full conversation, and how far a change moves that. */
export function Cost({ model, now, then, changed }: Preview & { changed: boolean }) {
  if (!then) return null;
  const more = changed && now?.fits && then.fits ? memoryOf(then) - memoryOf(now) : 0;
  const part = (of: number) => ({ width: percent(Math.min(1, of / then.room_bytes)) });
  return (
    <div class="cost" role="status" aria-label="Memory">
      <p>
        <strong>{model}</strong>{" "}
        {then.fits && !then.streams
          ? `takes about ${bytes(memoryOf(then))} of ${bytes(then.room_bytes)} with a full context of ${contextOf(then)}`
          : `has ${bytes(then.room_bytes)}`}
        {more !== 0 && `, which is ${bytes(Math.abs(more))} ${more > 0 ? "more" : "less"} than now`}.{" "}
        <b>{caveat(then)}</b>
      </p>
      <div class="bar">
        <i class="weights" style={part(then.model_bytes)} />
        <i class="cache" style={part(then.cache_bytes)} />
      </div>
      <ul class="legend">
        <li>
          <i class="swatch weights" /> The model, {bytes(then.model_bytes)}
        </li>
        <li>
          <i class="swatch cache" /> Its context, {bytes(then.cache_bytes)}
        </li>
        {speedOf(then) && <li>{speedOf(then)}</li>}
      </ul>
    </div>
  );
}
