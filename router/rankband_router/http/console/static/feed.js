// Reads one address again and again, and holds the last answer. The token travels only in a header.

const TOKEN_KEY = "rankband-token";
const TIMEOUT_MS = 15_000;
// Asking again cannot help until the token or the question changes.
const FINAL = [400, 401, 403];

export const token = {
  get: () => sessionStorage.getItem(TOKEN_KEY),
  set: (text) => (text ? sessionStorage.setItem(TOKEN_KEY, text) : sessionStorage.removeItem(TOKEN_KEY)),
};

export class Feed {
  data = null;
  error = null; // {status, reason, message}; the status is 0 if the router did not answer
  readAt = null;
  #url = null;
  #stop = new AbortController();

  /** `list` names a field of the reply whose later pages are read too. */
  constructor(everyMs, changed, list = null) {
    Object.assign(this, { everyMs, changed, list });
  }

  get refused() {
    return [401, 403].includes(this.error?.status);
  }

  /** Null follows nothing. */
  follow(url) {
    if (url === this.#url) return;
    this.#stop.abort();
    this.#stop = new AbortController();
    this.#url = url;
    this.data = this.error = null;
    if (url) this.#poll(url, this.#stop.signal);
  }

  async #poll(url, signal) {
    while (!signal.aborted) {
      const began = performance.now();
      const { data, error } = await this.#readAll(url, signal);
      if (signal.aborted) return;
      this.error = error;
      if (data) Object.assign(this, { data, readAt: new Date() });
      // Through an outage the last answer stays, marked as old. One that is refused or gone does not.
      else if (error.status >= 400 && error.status < 429) this.data = null;
      this.changed();
      if (FINAL.includes(error?.status)) return;
      // A slow cluster is asked less often, and a hidden tab, which gets no frames, asks nothing.
      await new Promise((wake) => setTimeout(wake, Math.max(this.everyMs, performance.now() - began)));
      await new Promise(requestAnimationFrame);
    }
  }

  async #readAll(url, signal) {
    const first = await read(url, signal);
    while (this.list && first.data?.next) {
      const { data, error } = await read(`${url}?${new URLSearchParams({ page: first.data.next })}`, signal);
      if (error) return { error };
      first.data[this.list].push(...data[this.list]);
      first.data.next = data.next;
    }
    return first;
  }
}

async function read(url, stop) {
  try {
    const reply = await fetch(url, {
      headers: token.get() ? { authorization: `Bearer ${token.get()}` } : {},
      cache: "no-store", // A public board's top may be cached for an hour.
      signal: AbortSignal.any([stop, AbortSignal.timeout(TIMEOUT_MS)]),
    });
    const body = await reply.json();
    return reply.ok ? { data: body, error: null } : { error: { status: reply.status, ...body.error } };
  } catch {
    return { error: { status: 0, message: "The router does not answer" } };
  }
}
