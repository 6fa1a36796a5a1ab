import { useSignal } from "@preact/signals";
import { Check, CircleAlert, Copy, LoaderCircle, type LucideIcon } from "lucide-preact";
import type { ButtonHTMLAttributes, ComponentChildren } from "preact";
import { useEffect, useId } from "preact/hooks";
import type { Resource } from "../api";
import { notify } from "../state";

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

export function Failure({ cause, retry }: { cause: string; retry?: () => unknown }) {
  return (
    <div class="failure" role="alert">
      <CircleAlert />
      <p class="sentence">{cause}</p>
      {retry && (
        <button class="button" onClick={retry}>
          Try again
        </button>
      )}
    </div>
  );
}

/** A resource's content, or that it is on its way, or why it is not. */
export function Loaded<Value>(props: { from: Resource<Value>; children: (value: Value) => ComponentChildren }) {
  const { value, error, refresh } = props.from;
  if (value.value !== undefined) return <>{props.children(value.value)}</>;
  if (error.value) return <Failure cause={error.value} retry={refresh} />;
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

/** Scrolls sideways in a narrow window, by keyboard too. */
export function Table({ label, children }: Parent & { label: string }) {
  return (
    <div class="card table" role="group" aria-label={label} tabIndex={0}>
      <table>{children}</table>
    </div>
  );
}
