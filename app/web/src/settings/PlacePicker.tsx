import { useSignal } from "@preact/signals";
import { Box, CornerLeftUp, Folder } from "lucide-preact";
import { useEffect } from "preact/hooks";
import { call } from "../api";
import { bytes } from "../format";
import { notify } from "../state";
import type { Listing, Place } from "../types";
import { Dialog } from "../ui/Dialog";
import { useQuery } from "../ui/hooks";
import { Loaded } from "../ui/parts";

let lastFolder = "~";

/** Chooses a model's file, or a folder of models, on the server's machine. Its path may be typed too. */
export function PlacePicker({ kind, onClose }: { kind: Place["kind"]; onClose: () => void }) {
  const folder = useSignal(lastFolder);
  const typed = useSignal<string | undefined>(undefined);
  const listing = useQuery<Listing>("browse", { body: { path: folder.value }, keep: true });
  const here = listing.value.value?.path;
  useEffect(() => void (lastFolder = here ?? "~"), [here]);
  const path = typed.value ?? here ?? "";

  function open(other: string) {
    folder.value = other;
    typed.value = undefined;
  }
  async function add() {
    const { model } = await call<{ model: string | null }>("add-place", { path, kind });
    if (model) notify(`Added ${model}`);
  }
  return (
    <Dialog
      title={kind === "model" ? "Add a model's file" : "Add a folder of models"}
      action="Add"
      wide
      onAccept={add}
      onClose={onClose}
    >
      <div class="row picked">
        <input
          aria-label="Path"
          value={path}
          spellcheck={false}
          required
          onInput={(event) => (typed.value = event.currentTarget.value)}
        />
        <button type="button" class="button" onClick={() => open(path)}>
          Look in it
        </button>
      </div>
      <Loaded from={listing}>
        {({ parent, entries }) => (
          <ul class="listing" aria-label="Folders and models">
            {parent !== null && (
              <li>
                <button type="button" onClick={() => open(parent)}>
                  <CornerLeftUp /> <span>Up one folder</span>
                </button>
              </li>
            )}
            {entries.map((entry) => (
              <li key={entry.path}>
                <button
                  type="button"
                  disabled={entry.kind === "model" && kind === "folder"}
                  aria-pressed={entry.kind === "model" ? entry.path === path : undefined}
                  onClick={() => (entry.kind === "model" ? (typed.value = entry.path) : open(entry.path))}
                >
                  {entry.kind === "model" ? <Box /> : <Folder />} <span>{entry.name}</span>
                  {entry.bytes > 0 && <small>{bytes(entry.bytes)}</small>}
                </button>
              </li>
            ))}
          </ul>
        )}
      </Loaded>
    </Dialog>
  );
}
