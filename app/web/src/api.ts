// The key stays in this tab, and goes nowhere but to the server that served the page.
export const apiKey = {
  get: () => sessionStorage.getItem("key") ?? "",
  set: (key: string) => sessionStorage.setItem("key", key),
};

/** What the server said against a request. */
export class Refusal extends Error {
  constructor(
    message: string,
    readonly status: number,
    readonly field = "",
  ) {
    super(message);
  }
}

export const messageOf = (error: unknown) => (error instanceof Error ? error.message : String(error));

/** A GET of a route under /app/, or with a body a POST. Throws unless the server answers with success. */
export async function request(route: string, body?: unknown, abort?: AbortSignal, key = apiKey.get()) {
  const response = await fetch(`/app/${route}`, {
    method: body === undefined ? "GET" : "POST",
    headers: { "Content-Type": "application/json", ...(key ? { Authorization: `Bearer ${key}` } : {}) },
    body: JSON.stringify(body),
    signal: abort,
  }).catch((cause: unknown) => {
    throw new Error("the server is not answering", { cause });
  });
  if (response.ok) return response;
  const { error } = (await response.json().catch(() => ({}))) as { error?: { message: string; param: string | null } };
  throw new Refusal(error?.message ?? `the server answered ${response.status}`, response.status, error?.param ?? "");
}

export async function call<Answer = object>(route: string, body?: unknown, abort?: AbortSignal): Promise<Answer> {
  return (await request(route, body, abort)).json() as Promise<Answer>;
}
