// Feeds read an address again and again, and hold the last answer. One runs for as long as each drawing asks for it.

import { query, read } from "./api.js";

// No error is final: a board may be made, made public or given a window at any time.
const RETRY_MS = 2_000;

const feeds = new Map();
const asked = new Set();
let view;

export function drawWith(draw) {
  view = draw;
  redraw();
}

export function redraw() {
  asked.clear();
  view();
  for (const [url, feed] of feeds) {
    if (asked.has(url)) continue;
    feed.stop();
    feeds.delete(url);
  }
}

/** `list` names a field of the reply whose later pages are read too. */
export function watch(url, everyMs, list = null) {
  asked.add(url);
  if (!feeds.has(url)) feeds.set(url, new Feed(url, everyMs, list));
  return feeds.get(url);
}

export const isSilent = () => [...feeds.values()].some((feed) => feed.error?.status === 0);

export function readAgain() {
  for (const feed of feeds.values()) feed.start();
}

/** Drops every answer, as the next token may not read them. */
export function startOver() {
  for (const feed of feeds.values()) feed.stop();
  feeds.clear();
  redraw();
}

class Feed {
  data = null;
  error = null;
  readAt = null;
  #running = null;

  constructor(url, everyMs, list) {
    Object.assign(this, { url, everyMs, list });
    this.start();
  }

  get refused() {
    return [401, 403].includes(this.error?.status);
  }

  start() {
    this.stop();
    this.#running = new AbortController();
    this.#poll(this.#running.signal);
  }

  stop() {
    this.#running?.abort();
  }

  async #poll(signal) {
    while (!signal.aborted) {
      const began = performance.now();
      const { data, error = null } = await this.#readAll(signal);
      if (signal.aborted) return;
      this.error = error;
      if (data) Object.assign(this, { data, readAt: new Date() });
      // Through an outage the last answer stays, marked as old. One that is refused or gone does not.
      else if (error.status >= 400 && error.status < 429) this.data = null;
      redraw();
      // A slow cluster is asked less often, and a hidden tab, which gets no frames, asks nothing.
      const waitMs = Math.max(error ? RETRY_MS : this.everyMs, performance.now() - began);
      await new Promise((wake) => setTimeout(wake, waitMs));
      await new Promise(requestAnimationFrame);
    }
  }

  async #readAll(signal) {
    const first = await read(this.url, signal);
    while (this.list && first.data?.next) {
      const { data, error } = await read(`${this.url}&${query({ page: first.data.next })}`, signal);
      if (error) return { error };
      first.data[this.list].push(...data[this.list]);
      first.data.next = data.next;
    }
    return first;
  }
}
