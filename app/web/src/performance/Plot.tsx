import { type Sample, samples, windowSeconds } from "./samples";

type Series = (sample: Sample) => number | undefined; // undefined: not known yet

interface Props {
  title: string;
  unit?: string;
  series: { name: string; of: Series }[]; // the first is the headline
  format: (value: number) => string;
  limit?: number;
  note?: string;
}

/** 1, 2 or 5 times a power of ten, or for bytes a power of two. */
function ceiling(value: number, binary: boolean): number {
  if (binary) return 2 ** Math.ceil(Math.log2(Math.max(value, 2 ** 20)));
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 10)));
  return power * ([1, 2, 5].find((step) => step * power >= value) ?? 10);
}

/** Without a unit, the values are bytes. */
export function Plot({ title, unit, series, format, limit, note }: Props) {
  const all = samples.value;
  const last = all.at(-1);
  const peak = Math.max(0, ...series.flatMap(({ of }) => all.map((sample) => of(sample) ?? 0)));
  const top = ceiling(Math.max(peak, limit ?? 0), unit === undefined);
  const x = (sample: Sample) => 100 * (1 - ((last?.at ?? 0) - sample.at) / windowSeconds);
  const y = (value: number) => 100 * (1 - value / top);
  const known = (of: Series) => all.filter((sample) => of(sample) !== undefined);
  const line = (of: Series) =>
    known(of)
      .map((sample) => `${x(sample)},${y(of(sample)!)}`)
      .join(" ");
  const area = (of: Series) => `${x(all[0]!)},100 ${line(of)} ${x(known(of).at(-1) ?? all[0]!)},100`;
  const latest = last && series[0]?.of(last);
  return (
    <figure class="card plot">
      <figcaption>
        <h3>{title}</h3>
        <p class="reading">
          {latest === undefined ? "–" : format(latest)} <small>{unit}</small>
        </p>
      </figcaption>
      <div class="axes">
        <div class="ticks" aria-hidden>
          {[top, top / 2, 0].map((tick) => (
            <span key={tick}>{tick > 0 ? format(tick) : "0"}</span>
          ))}
        </div>
        <svg
          viewBox="0 0 100 100"
          preserveAspectRatio="none"
          role="img"
          aria-label={`${title}: at most ${format(peak)} ${unit ?? ""}`}
        >
          <path class="grid" d="M0 0H100M0 50H100M0 100H100" />
          {limit !== undefined && <path class="limit" d={`M0 ${y(limit)}H100`} />}
          {all[0] &&
            series.map(({ name, of }, index) => (
              <g key={name} class={`series-${index}`}>
                {series.length === 1 && <polygon points={area(of)} />}
                <polyline points={line(of)} />
              </g>
            ))}
        </svg>
      </div>
      <ul class="legend">
        {series.map(({ name }, index) => (
          <li key={name}>
            <i class={`swatch series-${index}`} />
            {name}
          </li>
        ))}
        {limit !== undefined && (
          <li>
            <i class="swatch limit" />
            {note}
          </li>
        )}
      </ul>
    </figure>
  );
}
