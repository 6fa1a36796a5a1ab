import { Activity } from "lucide-preact";
import { activity } from "../events";
import { bytes, count, duration, percent, sum } from "../format";
import type { Session, Tree } from "../types";
import { Empty, Progress, Section, Table } from "../ui/parts";
import { type Block, layOut, pathOf } from "./layout";

export function Sessions({ trees }: { trees: Tree[] }) {
  const hosted = activity.value.value?.hosted ?? [];
  const statuses = hosted.flatMap((model) => model.status ?? []);
  const prompt = sum(statuses.map((status) => status.totals.prompt_tokens));
  const cached = sum(statuses.map((status) => status.totals.cached_tokens));
  const queued = sum(statuses.map((status) => status.queued));
  const rows = hosted.flatMap(({ name, status }) => {
    const blocks = layOut(trees.find((tree) => tree.model === name)?.prefixes ?? []);
    return (status?.sessions ?? []).map((session) => cellsOf(name, session, pathOf(blocks, session.id)));
  });
  const aside = [
    queued > 0 && `${queued} waiting`,
    prompt > 0 && `${percent(cached / prompt)} of all prompt tokens came from the cache`,
  ];
  return (
    <Section title="Live sessions" aside={aside.filter(Boolean).join(" · ")}>
      {rows.length > 0 ? (
        <Table
          label="Running requests"
          columns={["Session", "Doing", "Prompt", "Cached", "Written", "Own memory", "Shared memory", "Time"]}
          numbersFrom={2}
          rows={rows}
        />
      ) : (
        <div class="card">
          <Empty icon={Activity} title="No request is running" />
        </div>
      )}
    </Section>
  );
}

function cellsOf(model: string, session: Session, path: Block[]) {
  const { id, prompt_tokens, cached_tokens, read_tokens, completion_tokens, seconds } = session;
  const memory = (shared: boolean) =>
    path.length > 0 ? bytes(sum(path.map((block) => (block.rows > 1 === shared ? block.memory_bytes : 0)))) : "–";
  return [
    <strong title={model}>#{id}</strong>,
    read_tokens < prompt_tokens ? (
      <Progress label="Reading the prompt" fraction={read_tokens / prompt_tokens} />
    ) : (
      <span class="badge good">Writing</span>
    ),
    count(prompt_tokens),
    percent(cached_tokens / prompt_tokens),
    count(completion_tokens),
    memory(false),
    memory(true),
    duration(seconds),
  ];
}
