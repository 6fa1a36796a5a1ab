import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { Parent } from "../ui/parts";

interface Props extends Parent {
  label: string;
  text: string;
  attached?: ComponentChildren; // with something attached, the text may be empty
  onFiles?: (files: File[]) => void; // that are pasted
  onInput: (text: string) => void;
  onSend?: (text: string) => void;
  onEscape?: () => void;
}

/** A box that grows with its text, above its buttons. Enter sends, and Shift+Enter starts a line. */
export function Draft({ label, text, attached, onFiles, onInput, onSend, onEscape, children }: Props) {
  const box = useRef<HTMLTextAreaElement>(null);
  useLayoutEffect(() => box.current?.focus(), []);
  useLayoutEffect(() => {
    if (!box.current) return;
    box.current.style.height = "0";
    box.current.style.height = `${box.current.scrollHeight}px`;
  }, [text]);

  function send(event: Event) {
    event.preventDefault();
    const typed = box.current?.value ?? "";
    if (typed.trim() || attached) onSend?.(typed);
    box.current?.focus();
  }
  function onKeyDown(event: KeyboardEvent) {
    // Safari ends an input method's composition before it reports the key that did so, as 229.
    if (event.isComposing || event.keyCode === 229) return;
    if (event.key === "Enter" && !event.shiftKey) send(event);
    if (event.key === "Escape") onEscape?.();
  }
  function onPaste(event: ClipboardEvent) {
    const data = event.clipboardData;
    // Cells copied from a spreadsheet come as text and as a picture of it.
    if (!onFiles || !data?.files.length || (data.types.includes("text/html") && data.getData("text/plain"))) return;
    event.preventDefault();
    onFiles([...data.files]);
  }

  return (
    <form class="draft" onSubmit={send} onPaste={onPaste}>
      {attached}
      <textarea
        ref={box}
        rows={1}
        aria-label={label}
        placeholder={label}
        value={text}
        onInput={(event) => onInput(event.currentTarget.value)}
        onKeyDown={onKeyDown}
      />
      <div class="row end">{children}</div>
    </form>
  );
}
