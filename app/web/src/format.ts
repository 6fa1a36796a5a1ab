const significant = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const compactly = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const count = (value: number) => Math.round(value).toLocaleString("en");
export const figure = (value: number) => (value >= 100 ? count(value) : significant.format(value));
export const roughly = (value: number) => figure(Number(value.toPrecision(2)));
export const compact = (value: number) => compactly.format(value);
export const percent = (fraction: number) => `${Math.round(100 * fraction)}%`;
export const sum = (values: number[]) => values.reduce((total, value) => total + value, 0);

export function bytes(value: number): string {
  const power = Math.min(4, Math.max(0, Math.floor(Math.log2(value) / 10)));
  return `${figure(value / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** Contexts are spoken of in 1,024s. */
export const context = (tokens: number) =>
  tokens >= 2048 && tokens % 1024 === 0 ? `${count(tokens / 1024)}K` : count(tokens);

export function duration(seconds: number): string {
  if (seconds < 10) return `${seconds.toFixed(seconds < 1 ? 2 : 1)} s`;
  if (seconds < 100) return `${count(seconds)} s`;
  return seconds < 6000 ? `${count(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

export const plural = (number: number, noun: string) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
