// How the page names the settings that most people want. The others go by the names of `hone config`.
import type { Config, SettingKey } from "../types";

export interface Wording {
  label: string;
  hint: string;
}

export const main: Record<string, Wording> = {
  ctx: {
    label: "Context",
    hint: "The most tokens in one conversation, such as 32K. Memory is taken only as it fills.",
  },
  memory: { label: "Memory limit", hint: "For the weights and the cache together, such as 12 GiB." },
  device: { label: "Device", hint: "Automatic divides a model among the GPUs and the CPU." },
  kv: { label: "Cache type", hint: "Of the KV cache. Fewer bits hold more context, and lose a little accuracy." },
};

export const sampling: Record<string, Wording> = {
  temperature: { label: "Temperature", hint: "0 always takes the likeliest token." },
  "top-k": { label: "Top-k", hint: "Draw among this many tokens." },
  "top-p": { label: "Top-p", hint: "Among those that add up to this probability." },
  "min-p": { label: "Min-p", hint: "Among those at least this likely, against the likeliest." },
  "repetition-penalty": { label: "Repetition penalty", hint: "1 is none." },
  "presence-penalty": { label: "Presence penalty", hint: "0 is none." },
};

const cacheTypes: Record<string, string> = { f32: "32 bits", f16: "16 bits", q8: "8 bits", q4: "4 bits" };

/** Titles by value, if there is a fixed set. */
export function choicesOf({ name, form }: SettingKey, { gpus }: Config): Map<string, string> | undefined {
  if (name === "device")
    return new Map([
      ["auto", "Automatic"],
      ["cpu", "The CPU alone"],
      ...gpus.map((gpu) => [gpu.device, gpu.title] as const),
    ]);
  if (form === "") return new Map(Object.entries({ true: "On", false: "Off" }));
  if (!form.includes("|")) return undefined;
  const titleOf = (word: string) => (word === "auto" ? "Automatic" : (cacheTypes[word] ?? word));
  return new Map(form.split("|").map((word) => [word, titleOf(word)]));
}

/** What was typed, as the setting takes it: "32K" and "32,768" are tokens, "0,7" is 0.7, and a bare size is in GiB. */
export function valuesOf({ form, repeats }: SettingKey, typed: string): string[] {
  if (repeats) return typed.split("\n").filter(Boolean);
  const text = typed.trim();
  if (form === "N" && /^\d+ ?k$/i.test(text)) return [String(1024 * parseInt(text))];
  if (form === "N" && /^\d{1,3}([, ]\d{3})+$/.test(text)) return [text.replace(/\D/g, "")];
  const number = form === "X" || form === "SIZE" ? text.replace(/^(\d+),(\d{1,2})(?!\d)/, "$1.$2") : text;
  if (form === "SIZE" && Number(number) > 0 && Number(number) < 10_000) return [`${number}GiB`];
  return text ? [number] : [];
}
