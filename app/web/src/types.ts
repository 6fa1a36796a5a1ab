// What the routes in src/server/app/ send.

export interface Fit {
  fits: boolean;
  context: number;
  decode_per_s: number;
}

export type Capability = "completion" | "embedding" | "reranking" | "vision" | "insert";

export interface LocalModel {
  name: string;
  source: string;
  path: string;
  bytes: number;
  removable: boolean;
  details?: { quant: string; parameters: number; fit: Fit };
  capabilities?: Capability[];
  problem?: string;
}

export interface Offer {
  name: string;
  title: string;
  summary: string;
  licence: string;
  parameters: number;
  quant: string;
  capabilities: Capability[];
  download_bytes: number;
  fit: Fit;
  recommended: boolean;
  here: boolean;
}

export interface Library {
  fixed: boolean; // the server was started with one model
  served: string[]; // those that write text, the default first
  seeing: string[]; // those of them that take images
  models: LocalModel[];
  offers: Offer[];
}

export interface Installation {
  name: string;
  stage: "queued" | "downloading" | "tuning" | "done" | "failed" | "cancelled";
  done: number;
  total: number;
  model: string;
  error: string;
  kernel: string;
  tuned: boolean;
}

export interface Session {
  id: number;
  prompt_tokens: number;
  cached_tokens: number;
  read_tokens: number;
  completion_tokens: number;
  seconds: number;
}

export interface Status {
  sessions: Session[];
  queued: number;
  memory: Record<"budget" | "weights" | "scratch" | "pages" | "recurrent" | "snapshots", number>;
  totals: Record<"requests" | "prompt_tokens" | "cached_tokens" | "completion_tokens" | "steps", number>;
}

export interface Hosted {
  name: string;
  status: Status | null; // null while it loads
  step_bytes: number; // of weights, that a step of one token reads
}

export interface Activity {
  clock_seconds: number;
  resident_bytes: number;
  installations: Installation[];
  hosted: Hosted[];
}

export interface Agent {
  name: string;
  title: string;
  install: string;
  installed: boolean;
  connected: boolean;
}

export interface Prefix {
  parent: number | null;
  start: number;
  end: number;
  memory_bytes: number;
  disk_bytes: number;
  opening: string;
  sessions: number[];
}

export interface Tree {
  model: string;
  prefixes: Prefix[];
}

/** Without figures, a device has a problem. */
export interface Device {
  memory_bytes: number;
  read_gb_per_s?: number;
  int8_gmac_per_s?: number;
  float_gmac_per_s?: number;
  problem?: string;
}

export interface Hardware extends Device {
  cpu: string;
  cores: number;
  tiers: string[];
  l3_bytes: number;
  gpus: (Device & { device: string; name: string })[];
}

export interface KernelReport {
  name: string;
  workload: string;
  calls: number;
  settings: string;
  default_us: number;
  tuned_us: number;
  share_of_limit: number;
}

export interface Speeds {
  prefill_per_s: number;
  decode_per_s: number;
}

export interface Tuning {
  model: string;
  updated: number;
  report: { kernels: KernelReport[]; complete: boolean; default: Speeds; tuned: Speeds };
}

export interface Settings {
  theme: "system" | "light" | "dark";
  instructions: string;
  temperature: number | null;
  reasoning: boolean;
}

export interface Message {
  role: "user" | "assistant";
  content: string;
  images?: string[]; // data URLs
  reasoning?: string;
  model?: string;
  ending?: "stop" | "length" | "cancelled" | "failed"; // unset while it is being written
  error?: string;
  tokens?: number;
  first_token_ms?: number;
  writing_ms?: number; // from the first token to the last
}

export interface ChatSummary {
  id: string;
  title: string;
  updated: number;
}

export interface Chat {
  id: string;
  title: string;
  revision: number;
  messages: Message[];
}
