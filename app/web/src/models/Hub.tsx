import { useSignal } from "@preact/signals";
import { ChevronRight, Search } from "lucide-preact";
import { useRef } from "preact/hooks";
import { library } from "../events";
import { compact } from "../format";
import type { Edition, Found, LocalModel } from "../types";
import { useQuery } from "../ui/hooks";
import { Loaded } from "../ui/parts";
import { inPageWords } from "../words";
import { DownloadRow } from "./DownloadRow";
import { Facts } from "./Fit";

export function HubSearch() {
  const field = useRef<HTMLInputElement>(null);
  const asked = useSignal({ words: "", times: 0 });
  function submit(event: Event) {
    event.preventDefault();
    asked.value = { words: field.current!.value.trim(), times: asked.value.times + 1 };
  }
  return (
    <>
      <form class="row hub" role="search" onSubmit={submit}>
        <input
          ref={field}
          type="search"
          aria-label="Search Hugging Face, or paste a link"
          placeholder="A name, or a link to a model"
          spellcheck={false}
        />
        <button class="button">
          <Search /> Search
        </button>
      </form>
      {asked.value.words && <HubResults key={asked.value.times} words={asked.value.words} />}
    </>
  );
}

/** The repositories that have these words, or the files of the one that they name. */
export function HubResults({ words }: { words: string }) {
  const tries = useSignal(0);
  const found = useQuery<Found>("find", { body: { words }, again: tries.value });
  return (
    <Loaded from={found} retry={() => (tries.value += 1)}>
      {(answer) =>
        "editions" in answer ? (
          <ul class="card rows" aria-label={`Files of ${answer.repository}`}>
            {answer.editions.map((edition) => (
              <EditionRow key={edition.name} {...edition} repository={answer.repository} />
            ))}
          </ul>
        ) : answer.repositories.length > 0 ? (
          <ul class="card rows" aria-label="Repositories">
            {answer.repositories.map((repository) => (
              <RepositoryRow key={repository.name} {...repository} />
            ))}
          </ul>
        ) : (
          <p class="note" role="status">
            No repository of GGUF files has these words in its name. A link works for safetensors models too.
          </p>
        )
      }
    </Loaded>
  );
}

export function FilesButton({ of, open, toggle }: { of: string; open: boolean; toggle: () => void }) {
  return (
    <button class="button files" aria-label={`Files of ${of}`} aria-expanded={open} onClick={toggle}>
      <ChevronRight /> Files
    </button>
  );
}

function RepositoryRow({ name, downloads, likes }: { name: string; downloads: number; likes: number }) {
  const open = useSignal(false);
  return (
    <li>
      <div class="about">
        <strong>{name}</strong>
        <Facts of={[`${compact(downloads)} downloads last month`, `${compact(likes)} likes`]} />
      </div>
      <FilesButton of={name} open={open.value} toggle={() => (open.value = !open.value)} />
      {open.value && <HubResults words={name} />}
    </li>
  );
}

function EditionRow({ usual, problem, file, repository, ...edition }: Edition & { repository: string }) {
  const isIt = (model: LocalModel) =>
    model.repository.toLowerCase() === repository.toLowerCase() &&
    (file === "" || model.path.replaceAll("\\", "/").endsWith(`/${file}`));
  return (
    <DownloadRow
      {...edition}
      here={!!library.value.value?.models.some(isIt)}
      badges={usual && <span class="badge accent">The usual choice</span>}
    >
      {problem && <p class="problem sentence">{inPageWords(problem)}</p>}
    </DownloadRow>
  );
}
