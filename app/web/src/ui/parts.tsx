import { useSignal } from "@preact/signals";
import { Check, CircleAlert, Copy, LoaderCircle, type LucideIcon } from "lucide-preact";
import type { ButtonHTMLAttributes, ComponentChildren } from "preact";
import { useEffect, useId, useRef } from "preact/hooks";
import type { Topic } from "../events";
import { notify, route } from "../state";
import { inPageWords } from "../words";

export interface Parent {
  children?: ComponentChildren;
}

export function useTitle(title: string) {
  useEffect(() => void (document.title = `${title} · Hone`), [title]);
}

export function Page({ title, lead, children }: Parent & { title: string; lead: string }) {
  useTitle(title);
  return (
    <div class="scroller">
      <div class="page">
        <header>
          <h1>{title}</h1>
          <p>{lead}</p>
        </header>
        {children}
      </div>
    </div>
  );
}

export function Section({ title, aside, children }: Parent & { title: string; aside?: ComponentChildren }) {
  const id = useId();
  return (
    <section aria-labelledby={id}>
      <div class="section-head">
        <h2 id={id}>{title}</h2>
        {aside && <div class="aside">{aside}</div>}
      </div>
      {children}
    </section>
  );
}

export const Spinner = () => <LoaderCircle class="spinner" />;

type IconButtonProps = ButtonHTMLAttributes<HTMLButtonElement> & { icon: LucideIcon; label: string };

export function IconButton({ icon: Icon, label, ...rest }: IconButtonProps) {
  return (
    <button type="button" class="icon-button" aria-label={label} title={label} {...rest}>
      <Icon />
    </button>
  );
}

export function CopyButton({ text, label }: { text: string; label: string }) {
  const copied = useSignal(false);
  async function copy() {
    try {
      await navigator.clipboard.writeText(text);
      copied.value = true;
      setTimeout(() => (copied.value = false), 1500);
    } catch {
      notify("this browser does not let the page copy; select the text instead", true);
    }
  }
  return <IconButton icon={copied.value ? Check : Copy} label={label} onClick={() => void copy()} />;
}

type EmptyProps = Parent & { icon: LucideIcon; title: string; heading?: "h1" | "h2" | "h3" };

export function Empty({ icon: Icon, title, heading: Heading = "h3", children }: EmptyProps) {
  return (
    <div class="empty">
      <span class="emblem">
        <Icon />
      </span>
      <Heading>{title}</Heading>
      {children}
    </div>
  );
}

type FailureProps = Parent & { cause: string; retry?: () => unknown; reveal?: boolean };

/** With `reveal`, it scrolls into view. */
export function Failure({ cause, retry, reveal, children }: FailureProps) {
  const box = useRef<HTMLDivElement>(null);
  useEffect(() => void (reveal && box.current?.scrollIntoView({ block: "nearest" })), [cause]);
  const words = inPageWords(cause);
  return (
    <div ref={box} class="failure" role="alert">
      <CircleAlert />
      <p class="sentence">{words}</p>
      {children}
      {words.includes("in Settings") && route.value.page !== "settings" && (
        <a class="button" href="#/settings">
          Open Settings
        </a>
      )}
      {retry && (
        <button type="button" class="button" onClick={retry}>
          Try again
        </button>
      )}
    </div>
  );
}

type LoadedProps<Value> = { from: Topic<Value>; retry?: () => unknown; children: (value: Value) => ComponentChildren };

/** A topic's content, or that it is on its way, or why it is not. */
export function Loaded<Value>({ from: { value, error }, retry, children }: LoadedProps<Value>) {
  if (value.value !== undefined) return <>{children(value.value)}</>;
  if (error.value) return <Failure cause={error.value} retry={retry} reveal={retry !== undefined} />;
  return <div class="skeleton" role="progressbar" aria-label="Loading" />;
}

export function Stat({ label, value, unit }: { label: string; value: string; unit?: string }) {
  return (
    <div class="stat">
      <dt>{label}</dt>
      <dd>
        {value}
        {unit && <small> {unit}</small>}
      </dd>
    </div>
  );
}

/** Without a fraction, it only shows that work goes on. */
export function Progress({ label, fraction }: { label: string; fraction?: number }) {
  const known = fraction === undefined ? undefined : Math.round(100 * Math.min(1, fraction));
  return (
    <div class="progress" role="progressbar" aria-label={label} aria-valuenow={known}>
      <i class={known === undefined ? "endless" : ""} style={{ width: `${known ?? 30}%` }} />
    </div>
  );
}

type TableProps = { label: string; columns: string[]; numbersFrom: number; rows: ComponentChildren[][] };

/** Each row's first cell is its heading. In a narrow window, each row is a block of labelled cells. */
export function Table({ label, columns, numbersFrom, rows }: TableProps) {
  const kind = (column: number) => (column >= numbersFrom ? "number" : undefined);
  return (
    <div class="card table" role="group" aria-label={label} tabIndex={0}>
      <table>
        <thead>
          <tr>
            {columns.map((title, column) => (
              <th key={title} class={kind(column)}>
                {title}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map(([heading, ...cells], row) => (
            <tr key={row}>
              <th scope="row">{heading}</th>
              {cells.map((cell, index) => (
                <td key={index} class={kind(index + 1)} data-label={columns[index + 1]}>
                  {cell}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
