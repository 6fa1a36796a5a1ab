import { ImagePlus, X } from "lucide-preact";
import { useEffect, useRef } from "preact/hooks";
import { IconButton } from "../ui/parts";

const keptTypes = ["image/png", "image/jpeg", "image/webp", "image/gif"];
const keptBytes = 1 << 20;
const mostPixels = 2048 * 2048; // as many as any model reads by default

/** A chat is stored with its images, so a large one is made smaller. The browser turns it upright. */
async function shrunk(file: File): Promise<Blob> {
  const bitmap = await createImageBitmap(file);
  const scale = Math.min(1, Math.sqrt(mostPixels / (bitmap.width * bitmap.height)));
  const canvas = new OffscreenCanvas(Math.ceil(bitmap.width * scale), Math.ceil(bitmap.height * scale));
  const context = canvas.getContext("2d")!;
  context.fillStyle = "white";
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.imageSmoothingQuality = "high";
  context.drawImage(bitmap, 0, 0, canvas.width, canvas.height);
  return canvas.convertToBlob({ type: "image/jpeg", quality: 0.9 });
}

/** As a data URL. It throws unless the browser can decode the file. */
export async function readImage(file: File): Promise<string> {
  const kept = keptTypes.includes(file.type) && file.size <= keptBytes;
  if (kept) await createImageBitmap(file);
  const reader = new FileReader();
  reader.readAsDataURL(kept ? file : await shrunk(file));
  await new Promise((resolve, reject) => Object.assign(reader, { onload: resolve, onerror: reject }));
  return reader.result as string;
}

export function Images({ images, remove }: { images?: string[]; remove?: (index: number) => void }) {
  if (!images?.length) return null;
  return (
    <ul class="images" aria-label="Images">
      {images.map((url, index) => (
        <li key={index}>
          <img src={url} alt={`Image ${index + 1}`} />
          {remove && <IconButton icon={X} label={`Remove image ${index + 1}`} onClick={() => remove(index)} />}
        </li>
      ))}
    </ul>
  );
}

/** Takes the files that are dropped anywhere on the page. */
export function useDrop(onFiles: (files: File[]) => unknown) {
  useEffect(() => {
    const listening = new AbortController();
    function handle(event: DragEvent) {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      if (event.type === "drop") onFiles([...event.dataTransfer.files]);
    }
    for (const type of ["dragover", "drop"] as const) addEventListener(type, handle, { signal: listening.signal });
    return () => listening.abort();
  });
}

export function ImagePicker({ onFiles }: { onFiles: (files: File[]) => unknown }) {
  const input = useRef<HTMLInputElement>(null);
  function onChange() {
    onFiles([...input.current!.files!]);
    input.current!.value = "";
  }
  return (
    <>
      <input ref={input} type="file" accept="image/*" multiple hidden onChange={onChange} />
      <IconButton icon={ImagePlus} label="Add images" onClick={() => input.current?.click()} />
    </>
  );
}
