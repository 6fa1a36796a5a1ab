import { ArrowDownToLine, Check } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { bytes } from "../format";
import type { Fit } from "../types";
import type { Parent } from "../ui/parts";
import { contextOf, Facts, FitWarning, speedOf } from "./Fit";
import { useDownload } from "./Installations";

interface Props extends Parent {
  name: string;
  title: string;
  badges?: ComponentChildren;
  facts?: string[];
  download_bytes: number;
  fit?: Fit;
  here: boolean;
  tools?: ComponentChildren;
}

/** A model that can be downloaded, as an item of a list. */
export function DownloadRow({ name, title, badges, facts = [], download_bytes, fit, here, tools, children }: Props) {
  const download = useDownload(name);
  return (
    <li aria-label={title}>
      <div class="about">
        <div class="row">
          <strong>{title}</strong>
          {badges}
          <FitWarning fit={fit} />
        </div>
        {children}
        <Facts of={[bytes(download_bytes), fit?.fits && `${contextOf(fit)} context`, fit && speedOf(fit), ...facts]} />
      </div>
      {tools}
      {here ? (
        <span class="badge good">
          <Check /> Here
        </span>
      ) : (
        <button
          class="button"
          aria-label={`Download ${title}`}
          disabled={download.underWay}
          onClick={() => download.start()}
        >
          <ArrowDownToLine /> Download
        </button>
      )}
      {download.status}
    </li>
  );
}
