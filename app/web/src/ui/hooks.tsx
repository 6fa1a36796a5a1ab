import { useSignal } from "@preact/signals";
import { useEffect, useMemo } from "preact/hooks";
import { call, messageOf } from "../api";
import { Topic } from "../events";
import { Failure } from "./parts";

/** Does one thing at a time. Put its `failure` beside the control that asked, so that it shows where the user looks. */
export function useAction() {
  const busy = useSignal(false);
  const error = useSignal<unknown>(undefined);
  async function run(work: () => Promise<unknown>) {
    if (busy.value) return;
    busy.value = true;
    error.value = undefined;
    await work().catch((cause: unknown) => (error.value = cause));
    busy.value = false;
  }
  return {
    busy: busy.value,
    failure: error.value !== undefined && <Failure cause={messageOf(error.value)} reveal />,
    run: (work: () => Promise<unknown>) => void run(work),
    /** The same as a form's handler. */
    submit: (work: () => Promise<unknown>) => (event: Event) => {
      event.preventDefault();
      void run(work);
    },
  };
}

interface QueryOptions {
  body?: object;
  delay?: number; // milliseconds, in which a newer query takes this one's place
  keep?: boolean; // the last answer, until the next comes
  again?: unknown; // it is asked anew when this changes
}

/** The answer of a route that is no part of the stream. With no route, there is none. */
export function useQuery<Answer>(route: string | undefined, { body, delay = 0, keep, again }: QueryOptions = {}) {
  const answer = useMemo(() => new Topic<Answer>(), []);
  useEffect(() => {
    const asking = new AbortController();
    const settle = (value?: Answer, error = "") => {
      if (asking.signal.aborted) return;
      answer.value.value = value;
      answer.error.value = error;
    };
    if (!keep || !route) settle();
    const ask = (at: string) =>
      call<Answer>(at, body, asking.signal).then(settle, (error: unknown) => settle(undefined, messageOf(error)));
    const timer = route && setTimeout(() => void ask(route), delay);
    return () => {
      clearTimeout(timer);
      asking.abort();
    };
  }, [route, JSON.stringify(body), again]);
  return answer;
}
