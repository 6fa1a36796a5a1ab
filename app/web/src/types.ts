// What the routes in src/server/app/ send.

/** What a model would get if it were loaded now. */
export interface Fit {
  fits: boolean;
  context: number;
  wanted_context: number;
  estimated: boolean; // its context may turn out otherwise
  streams: boolean; // its experts, from the disk
  decode_per_s: number;
  model_bytes: number; // before any context
  cache_bytes: number; // of one full context
  wanted_cache_bytes: number;
  room_bytes: number;
}

export type Capability = "completion" | "embedding" | "reranking" | "vision" | "insert";

export interface LocalModel {
  name: string;
  source: string;
  repository: string;
  path: string;
  bytes: number;
  removable: boolean;
  added: boolean; // one of the user's own files
  details?: { quant: string; parameters: number; fit: Fit };
  capabilities?: Capability[];
  problem?: string;
}

export interface Offer {
  name: string;
  title: string;
  summary: string;
  licence: string;
  repository: string;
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
  served: { name: string; context: number; vision: boolean }[]; // those that write text, the default first
  models: LocalModel[];
  unfinished: Unfinished[];
  offers: Offer[];
}

/** A download that has left files, but no whole model. */
export interface Unfinished {
  name: string;
  bytes: number;
  total: number;
}

export interface Edition {
  name: string;
  title: string;
  download_bytes: number;
  usual: boolean;
  file: string; // its first; empty for a safetensors model
  problem: string;
  fit?: Fit;
}

/** For words, repositories. For an address, that repository's editions. */
export type Found =
  { repositories: { name: string; downloads: number; likes: number }[] } | { repository: string; editions: Edition[] };

export interface SettingKey {
  name: string;
  form: string; // such as "N", "SIZE" or "auto|off"; empty for a switch
  help: string;
  for_all: boolean;
  for_one: boolean;
  repeats: boolean;
  flagged: string[]; // what the server was started with, which no setting outranks
}

export type SettingValues = Record<string, string[] | undefined>;

export interface Config {
  keys: SettingKey[];
  general: SettingValues;
  models: { name: string; values: SettingValues }[];
  gpus: { device: string; title: string }[];
  hub_token: "none" | "variable" | "hone" | "login";
}

export interface Preview {
  model: string;
  now: Fit | null;
  then: Fit | null;
}

export interface Place {
  path: string;
  kind: "folder" | "model";
  missing: boolean;
  flagged: boolean;
}

export interface Listing {
  path: string;
  parent: string | null;
  entries: { name: string; path: string; kind: Place["kind"]; bytes: number }[];
}

export interface Installation {
  name: string;
  stage: "queued" | "downloading" | "tuning" | "done" | "failed";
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
  totals: Record<
    | "requests"
    | "prompt_tokens"
    | "cached_tokens"
    | "completion_tokens"
    | "steps"
    | "prefill_tokens"
    | "prefill_microseconds",
    number
  >;
}

export interface Hosted {
  name: string;
  status: Status | null; // null while it loads
  context: number;
  problem: string; // why the settings could not be applied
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
  connected: boolean; // once, at least
  model: string | null; // that its settings now ask this server for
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
  parent?: number; // the index of the message that it follows, or -1. Unset: the one before it
  images?: string[]; // data URLs
  reasoning?: string;
  model?: string;
  ending?: "stop" | "length" | "cancelled" | "failed"; // unset while it is being written
  error?: string;
  too_long?: boolean; // its question did not fit, and is left out of later prompts
  left_out?: number; // earlier messages, for want of context
  prompt_tokens?: number;
  tokens?: number;
  first_token_ms?: number;
  writing_ms?: number; // from the first token to the last
}

export interface LiveReply {
  chat: string;
  index: number;
  fresh: boolean;
  unsaved: string; // why
  message: Message;
}

export interface ChatSummary {
  id: string;
  title: string;
  updated: number;
  revision: number;
}

export interface FoundChat extends ChatSummary {
  message?: number;
  excerpt?: string;
}

export interface Chat extends ChatSummary {
  messages: Message[]; // a tree, in the order of writing
  shown: number; // the last message of the branch that is on view
  writing?: number;
}
