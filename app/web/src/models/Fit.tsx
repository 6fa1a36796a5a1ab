import { context, roughly } from "../format";
import type { Fit } from "../types";

export const contextOf = (fit: Fit) => `${fit.estimated ? "≈ " : ""}${context(fit.context)}`;
export const speedOf = (fit: Fit) => fit.fits && fit.decode_per_s > 0 && `≈ ${roughly(fit.decode_per_s)} tokens/s`;

/** Nothing if it fits with all the context that is asked for, or with enough for a coding agent. */
export function FitWarning({ fit }: { fit?: Fit }) {
  if (fit && !fit.fits) return <span class="badge warning">Too large for this memory</span>;
  if (fit?.streams) return <span class="badge warning">Slow: partly read from the disk</span>;
  if (fit && fit.context < Math.min(fit.wanted_context, 32768))
    return <span class="badge warning">Memory limits its context</span>;
  return null;
}

export const Facts = ({ of }: { of: (string | false | undefined)[] }) => (
  <p class="facts">{of.filter(Boolean).join(" · ")}</p>
);
