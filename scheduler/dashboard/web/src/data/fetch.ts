// Asks the server, and keeps the answers fresh without taking much from the training beside it.
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { type Settings, token, withSettings } from "../route";
import { Store } from "../store";
import type { Answers } from "./api";

const MIN_REST_MS = 1000;
const MAX_REST_MS = 30_000;
/** After a refresh, the page rests for this many times as long as that took. */
const REST_FACTOR = 20;

export const connection = new Store<"ok" | "lost" | "refused">("ok");

const beat = new Store(0);
let underWay = 0;
let busySince = 0;
let busyMs = 0;

const sleep = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));
/** A hidden page has no frames, and so asks for nothing. */
const nextFrame = () => new Promise(requestAnimationFrame);

export async function keepFresh(): Promise<never> {
  for (;;) {
    await sleep(MIN_REST_MS);
    while (underWay > 0) await sleep(MIN_REST_MS / 10);
    if (beat.value > 0) await sleep(Math.min(REST_FACTOR * busyMs, MAX_REST_MS) - MIN_REST_MS);
    await nextFrame();
    busyMs = 0;
    beat.set(beat.value + 1);
  }
}

interface Reply {
  text?: string;
  error?: string;
}

async function ask(url: string, signal: AbortSignal): Promise<Reply> {
  if (underWay++ === 0) busySince = performance.now();
  try {
    const authorization = `Bearer ${encodeURIComponent(token.value)}`;
    const response = await fetch(url, { signal, headers: { authorization } });
    const text = await response.text();
    connection.set(response.status === 401 ? "refused" : "ok");
    if (response.ok) return { text };
    const isOurs = response.headers.get("content-type") === "application/json";
    return { error: isOurs ? (JSON.parse(text) as { error: string }).error : response.statusText };
  } catch {
    if (!signal.aborted) connection.set("lost");
    return {};
  } finally {
    // Drawing the answer counts as well.
    setTimeout(() => {
      setTimeout(() => {
        if (--underWay === 0) busyMs += performance.now() - busySince;
      });
    });
  }
}

export interface Fetched<T> {
  /** The newest answer. While `stale`, that is one to earlier settings. */
  data?: T;
  error?: string;
  stale: boolean;
  /** It is `stale`, or from an earlier version. */
  behind: boolean;
}

/**
 * Asks again when the settings or `version` change; without a version, at every refresh.
 * Without settings it asks nothing.
 */
export function useAnswer<Name extends keyof Answers>(
  name: Name,
  settings: Settings | undefined,
  version?: string,
): Fetched<Answers[Name]> {
  const url = settings && `api/${name}?${withSettings(settings).toString().replaceAll("%2C", ",")}`;
  const [state, setState] = useState<
    Reply & { url?: string; version?: string; data?: Answers[Name] }
  >({});
  const [retries, setRetries] = useState(0);
  const failed = useRef(false);
  const now = beat.use();
  useEffect(() => {
    if (failed.current) setRetries(retries + 1);
  }, [now]);
  useLayoutEffect(() => {
    if (url === undefined) return;
    const request = new AbortController();
    failed.current = false;
    void ask(url, request.signal).then(({ text, error }) => {
      if (request.signal.aborted) return;
      failed.current = text === undefined;
      setState((old) => {
        if (text === undefined) return error === undefined ? old : { url, version, error };
        if (text === old.text)
          return url === old.url && version === old.version ? old : { ...old, url, version };
        return { url, version, text, data: JSON.parse(text) as Answers[Name] };
      });
    });
    return () => request.abort();
  }, [url, token.use(), version ?? now, version && retries]);
  if (url === undefined) return { stale: false, behind: false };
  const stale = state.url !== url;
  return {
    data: state.data,
    error: state.error,
    stale,
    behind: stale || state.version !== version,
  };
}

/** Like useMemo, but it keeps its value while `waiting` for a part, to be drawn once and whole. */
export function useSettled<T>(waiting: boolean, make: () => T, inputs: unknown[]): T | undefined {
  const last = useRef<{ value: T; inputs: unknown[] }>(null);
  if (!waiting && !last.current?.inputs.every((input, index) => input === inputs[index])) {
    last.current = { value: make(), inputs };
  }
  return last.current?.value;
}
