import "./models.css";
import { useSignal } from "@preact/signals";
import { ArrowDownToLine, Sparkles } from "lucide-preact";
import { library } from "../events";
import { bytes, compact, roughly } from "../format";
import type { Library, Offer } from "../types";
import { Loaded, Page, Section, Stat } from "../ui/parts";
import { Capabilities, writes } from "./Capabilities";
import { DownloadRow } from "./DownloadRow";
import { contextOf } from "./Fit";
import { FilesButton, HubResults, HubSearch } from "./Hub";
import { Installations, useDownload } from "./Installations";
import { LocalModels } from "./LocalModels";

export function ModelsPage() {
  return (
    <Page title="Models" lead="What is on this machine, and what else it can run.">
      <Loaded from={library}>{(value) => <Content {...value} />}</Loaded>
    </Page>
  );
}

function Content({ fixed, served, models, offers }: Library) {
  const best = offers.find((offer) => offer.recommended);
  return (
    <>
      {fixed && (
        <p class="note">
          This server was started with <strong>{served[0]?.name ?? "one model"}</strong> and answers with it alone. One
          that the app starts can switch between models.
        </p>
      )}
      {best && !fixed && !models.some((model) => writes(model.capabilities)) && <Recommendation {...best} />}
      <Installations />
      <LocalModels models={models} chosen={fixed ? undefined : (served[0]?.name ?? "")} />
      <Section title="Find on Hugging Face">
        <HubSearch />
      </Section>
      <Section title="Catalogue" aside="Speeds are estimates from this machine's measured limits">
        <ul class="card rows">
          {offers.map((offer) => (
            <OfferRow key={offer.name} {...offer} />
          ))}
        </ul>
      </Section>
    </>
  );
}

function Recommendation({ name, title, summary, quant, download_bytes, fit }: Offer) {
  const download = useDownload(name);
  return (
    <section class="card hero" aria-label="Recommended model">
      <div class="pitch">
        <p class="eyebrow">
          <Sparkles /> {fit.fits ? "The best fit for this machine" : "The smallest model in the catalogue"}
        </p>
        <h2>{title}</h2>
        <p>{summary}</p>
        <button class="button primary large" disabled={download.underWay} onClick={() => download.start()}>
          <ArrowDownToLine /> Download and tune
        </button>
      </div>
      <dl>
        <Stat label="Download" value={bytes(download_bytes)} />
        <Stat label="Quantisation" value={quant} />
        <Stat label="Expected speed" value={fit.decode_per_s ? roughly(fit.decode_per_s) : "–"} unit="tokens/s" />
        <Stat label="Context that fits" value={contextOf(fit)} unit="tokens" />
      </dl>
      {download.status}
    </section>
  );
}

function OfferRow({ summary, licence, parameters, quant, repository, recommended, capabilities, ...offer }: Offer) {
  const open = useSignal(false);
  return (
    <>
      <DownloadRow
        {...offer}
        facts={[`${compact(parameters)} parameters`, quant, licence]}
        badges={
          <>
            {recommended && <span class="badge accent">Recommended</span>}
            <Capabilities of={capabilities} />
          </>
        }
        tools={<FilesButton of={offer.title} open={open.value} toggle={() => (open.value = !open.value)} />}
      >
        <p>{summary}</p>
      </DownloadRow>
      {open.value && (
        <li class="opened">
          <HubResults words={repository} />
        </li>
      )}
    </>
  );
}
