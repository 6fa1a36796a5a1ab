import "./performance.css";
import { useSignal } from "@preact/signals";
import { Cpu, Gpu, type LucideIcon } from "lucide-preact";
import { bytes, figure, plural } from "../format";
import type { Device, Hardware } from "../types";
import { useQuery } from "../ui/hooks";
import { Loaded, Page, Section, Stat } from "../ui/parts";
import { Plot } from "./Plot";
import { TuningSection } from "./Tuning";

export function PerformancePage() {
  const tries = useSignal(0);
  const hardware = useQuery<Hardware>("hardware", { again: tries.value });
  const machine = hardware.value.value;
  const limit = machine && Math.max(...[machine, ...machine.gpus].map((device) => device.read_gb_per_s ?? 0));
  return (
    <Page title="Performance" lead="What this machine can do, and how much of it Hone is using.">
      <Loaded from={hardware} retry={() => (tries.value += 1)}>
        {(value) => <Machine {...value} />}
      </Loaded>
      <TuningSection />
      <Section title="Live" aside="The last two minutes, of all loaded models">
        <div class="plots">
          <Plot
            title="Writing"
            unit="tokens/s"
            format={figure}
            series={[{ name: "Reply tokens", of: (one) => one.written }]}
          />
          <Plot
            title="Reading"
            unit="tokens/s"
            format={figure}
            series={[{ name: "Prompt tokens that were not cached", of: (one) => one.read }]}
          />
          <Plot
            title="Bandwidth"
            unit="GB/s"
            format={figure}
            series={[{ name: "Steps × one token's weights", of: (one) => one.bandwidth / 1e9 }]}
            limit={limit || undefined}
            note="The fastest device's limit"
          />
          <Plot
            title="Memory"
            format={bytes}
            series={[
              { name: "The whole server", of: (one) => one.resident },
              { name: "Weights", of: (one) => one.weights },
              { name: "Cache", of: (one) => one.cache },
            ]}
          />
        </div>
      </Section>
    </Page>
  );
}

function Machine({ cpu, cores, tiers, l3_bytes, gpus, ...limits }: Hardware) {
  const facts = [plural(cores, "core"), l3_bytes > 0 && `${bytes(l3_bytes)} of L3`, `${tiers[0]} kernels`];
  return (
    <section aria-label="Hardware">
      <DeviceCard {...limits} icon={Cpu} name={cpu} facts={facts.filter(Boolean).join(" · ")} />
      {gpus.map((gpu) => (
        <DeviceCard key={gpu.device} {...gpu} icon={Gpu} facts={gpu.device} />
      ))}
    </section>
  );
}

function DeviceCard({
  icon: Icon,
  name,
  facts,
  ...device
}: Device & { icon: LucideIcon; name: string; facts: string }) {
  const measured = (value?: number) => (value ? figure(value) : "–");
  return (
    <div class="card machine">
      <div class="row">
        <span class="emblem">
          <Icon />
        </span>
        <div>
          <h2>{name}</h2>
          <p>{device.problem ? `${facts} · ${device.problem}` : facts}</p>
        </div>
      </div>
      {!device.problem && (
        <dl class="stats">
          <Stat label="Memory" value={bytes(device.memory_bytes)} />
          <Stat label="Measured reading" value={measured(device.read_gb_per_s)} unit="GB/s" />
          <Stat label="8-bit matmul" value={measured(device.int8_gmac_per_s)} unit="GMAC/s" />
          <Stat label="Float matmul" value={measured(device.float_gmac_per_s)} unit="GMAC/s" />
        </dl>
      )}
    </div>
  );
}
