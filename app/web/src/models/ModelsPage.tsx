import "./models.css";
import { ArrowDownToLine, Check, Sparkles } from "lucide-preact";
import { useEffect, useRef } from "preact/hooks";
import { bytes, compact, context, roughly } from "../format";
import { library } from "../state";
import type { Library, Offer } from "../types";
import { Loaded, Page, Section, Stat, Table } from "../ui/parts";
import { Capabilities, writes } from "./Capabilities";
import { ask, Installations, isUnderWay } from "./Installations";
import { LocalModels } from "./LocalModels";

export function ModelsPage() {
  useEffect(() => void library.refresh(), []);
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
          This server was started with <strong>{served[0] ?? "one model"}</strong> and answers with it alone. To switch
          between models, start <code>hone serve</code> without one.
        </p>
      )}
      {best && !fixed && !models.some((model) => model.problem || writes(model.capabilities)) && (
        <Recommendation {...best} />
      )}
      <Installations />
      {models.length > 0 && <LocalModels models={models} chosen={fixed ? undefined : (served[0] ?? "")} />}
      <Section title="Catalogue" aside="Speeds are estimates from this machine's measured limits">
        <Catalogue offers={offers} />
      </Section>
      <Section title="From Hugging Face">
        <HubForm />
      </Section>
    </>
  );
}

function Recommendation({ name, title, summary, quant, download_bytes, fit }: Offer) {
  return (
    <section class="card hero" aria-label="Recommended model">
      <div>
        <p class="eyebrow">
          <Sparkles /> {fit.fits ? "The best fit for this machine" : "The smallest model in the catalogue"}
        </p>
        <h2>{title}</h2>
        <p>{summary}</p>
        <button class="button primary large" disabled={isUnderWay(name)} onClick={() => void ask("download", name)}>
          <ArrowDownToLine /> Download and tune
        </button>
      </div>
      <dl>
        <Stat label="Download" value={bytes(download_bytes)} />
        <Stat label="Quantisation" value={quant} />
        <Stat label="Expected speed" value={roughly(fit.decode_per_s)} unit="tokens/s" />
        <Stat label="Context that fits" value={context(fit.context)} unit="tokens" />
      </dl>
    </section>
  );
}

function Catalogue({ offers }: { offers: Offer[] }) {
  return (
    <Table label="Models to download">
      <thead>
        <tr>
          <th>Model</th>
          <th class="number">Download</th>
          <th class="number">Context</th>
          <th class="number">Tokens/s</th>
          <th>
            <span class="unseen">Action</span>
          </th>
        </tr>
      </thead>
      <tbody>
        {offers.map((offer) => (
          <OfferRow key={offer.name} {...offer} />
        ))}
      </tbody>
    </Table>
  );
}

function OfferRow({ name, title, summary, licence, parameters, quant, download_bytes, fit, ...offer }: Offer) {
  return (
    <tr>
      <th scope="row">
        <div class="row">
          <strong>{title}</strong>
          {offer.recommended && <span class="badge accent">Recommended</span>}
          <Capabilities of={offer.capabilities} />
        </div>
        <p>{summary}</p>
        <p class="facts">{[`${compact(parameters)} parameters`, quant, licence].join(" · ")}</p>
      </th>
      <td class="number">{bytes(download_bytes)}</td>
      {fit.fits ? (
        <>
          <td class="number">{context(fit.context)}</td>
          <td class="number">{writes(offer.capabilities) ? `≈ ${roughly(fit.decode_per_s)}` : "–"}</td>
        </>
      ) : (
        <td class="number" colSpan={2}>
          <span class="badge warning">Too large for this memory</span>
        </td>
      )}
      <td class="number">
        {offer.here ? (
          <span class="badge good">
            <Check /> Here
          </span>
        ) : (
          <button
            class="button"
            aria-label={`Download ${title}`}
            disabled={isUnderWay(name)}
            onClick={() => void ask("download", name)}
          >
            <ArrowDownToLine /> Download
          </button>
        )}
      </td>
    </tr>
  );
}

function HubForm() {
  const field = useRef<HTMLInputElement>(null);
  async function submit(event: Event) {
    event.preventDefault();
    const input = field.current;
    if (!input) return;
    if (await ask("download", input.value.trim())) input.value = "";
  }
  return (
    <form class="card hub" onSubmit={(event) => void submit(event)}>
      <label for="repository">Any GGUF or safetensors repository of a family that Hone runs</label>
      <div class="row">
        <input ref={field} id="repository" placeholder="org/repository:Q4_K_M" required spellcheck={false} />
        <button class="button">
          <ArrowDownToLine /> Download
        </button>
      </div>
    </form>
  );
}
