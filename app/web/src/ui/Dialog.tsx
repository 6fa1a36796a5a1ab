import { useId, useLayoutEffect, useRef } from "preact/hooks";
import { useAction } from "./hooks";
import type { Parent } from "./parts";

interface Props extends Parent {
  title: string;
  action: string;
  danger?: boolean;
  wide?: boolean;
  onAccept: (fields: FormData) => Promise<unknown>;
  onClose: () => void;
}

/** A modal form, open for as long as it is rendered. It stays open, and says why, if `onAccept` fails. */
export function Dialog({ title, action, danger, wide, onAccept, onClose, children }: Props) {
  const dialog = useRef<HTMLDialogElement>(null);
  const id = useId();
  const accepting = useAction();
  useLayoutEffect(() => dialog.current?.showModal(), []);
  async function accept() {
    await onAccept(new FormData(dialog.current!.querySelector("form")!));
    dialog.current?.close();
  }
  return (
    <dialog ref={dialog} class={wide ? "wide" : undefined} aria-labelledby={id} onClose={onClose}>
      <form onSubmit={accepting.submit(accept)}>
        <h2 id={id}>{title}</h2>
        {children}
        {accepting.failure}
        <div class="row end">
          <button type="button" class="button" onClick={() => dialog.current?.close()}>
            Cancel
          </button>
          <button class={danger ? "button danger" : "button primary"}>{action}</button>
        </div>
      </form>
    </dialog>
  );
}

export const textOf = (fields: FormData, name: string) => (fields.get(name) as string | null) ?? "";
