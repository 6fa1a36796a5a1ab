import { request } from "../api";
import type { Message, Settings } from "../types";

/** Where the server is to save a reply. One that `replaces` others is saved only if it gets to its end. */
interface Place {
  id: string;
  revision: number;
  history: Message[];
  replaces: boolean;
}

type Piece = Partial<Message> & { saved?: boolean };

/** The data of each event in the server's stream. */
async function* events(response: Response): AsyncGenerator<string> {
  const reader = response.body!.getReader();
  const decoder = new TextDecoder();
  for (let rest = "", part = await reader.read(); !part.done; part = await reader.read()) {
    const lines = (rest + decoder.decode(part.value, { stream: true })).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines) if (line.startsWith("data: ")) yield line.slice("data: ".length);
  }
}

function contentOf({ content, images }: Message) {
  if (!images) return content;
  return [...images.map((url) => ({ type: "image_url", image_url: { url } })), { type: "text", text: content }];
}

function body(model: string, chat: Place, { instructions, temperature, reasoning }: Settings) {
  const turns = chat.history.map((one) => ({
    role: one.role,
    content: contentOf(one),
    reasoning_content: one.reasoning,
  }));
  return {
    chat,
    model,
    messages: instructions.trim() ? [{ role: "system", content: instructions }, ...turns] : turns,
    temperature,
    reasoning_effort: reasoning ? undefined : "none",
  };
}

/** The model's reply as it grows, and whether the server has saved it. The last has an ending, or else this throws. */
export async function* reply(model: string, chat: Place, settings: Settings, abort: AbortSignal) {
  const sent = performance.now();
  let message: Message = { role: "assistant", content: "", model };
  let first: number | undefined;
  for await (const data of events(await request("/app/reply", body(model, chat, settings), abort))) {
    const { content = "", reasoning, saved = false, ...ending } = JSON.parse(data) as Piece;
    message = { ...message, ...ending, content: message.content + content };
    if (reasoning) message.reasoning = (message.reasoning ?? "") + reasoning;
    if (content || reasoning) {
      first ??= performance.now();
      message.first_token_ms = Math.round(first - sent);
      message.writing_ms = Math.round(performance.now() - first);
    }
    yield { message, saved };
    if (message.ending) return;
  }
  throw new Error("the connection ended in the middle of the reply");
}
