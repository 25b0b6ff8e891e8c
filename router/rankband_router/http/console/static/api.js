// The page's requests. Each gives {data} or {error: {status, reason, message}}, with status 0 if nothing answered.
// The token travels only in a header.

const TOKEN_KEY = "rankband-token";
const READ_TIMEOUT_MS = 15_000;
const WRITE_TIMEOUT_MS = 120_000;

export const token = {
  get: () => sessionStorage.getItem(TOKEN_KEY),
  set: (text) => (text ? sessionStorage.setItem(TOKEN_KEY, text) : sessionStorage.removeItem(TOKEN_KEY)),
};

/** Of the values that are set. */
export const query = (fields) => new URLSearchParams(Object.entries(fields).filter(([, value]) => value)).toString();
export const url = (path, fields) => `${path}?${query(fields)}`;
export const boardUrl = (read, { board, ...fields }) =>
  url(`../v1/boards/${encodeURIComponent(board)}/${read}`, fields);

export function read(address, ...stops) {
  const signal = AbortSignal.any([...stops, AbortSignal.timeout(READ_TIMEOUT_MS)]);
  return send(address, { signal, cache: "no-store" }); // A public board's top may be cached for an hour.
}

/** By the Connect protocol, which only the API port speaks. */
export function write(method, request) {
  return send(`../rankband.v1.${method}`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(request),
    signal: AbortSignal.timeout(WRITE_TIMEOUT_MS),
  });
}

async function send(address, options) {
  const sent = token.get();
  try {
    const headers = { ...options.headers, ...(sent && { authorization: `Bearer ${sent}` }) };
    const reply = await fetch(address, { ...options, headers });
    const body = await reply.json();
    if (reply.ok) return { data: body };
    const error = { status: reply.status, ...(body.error ?? body) };
    if (reply.status === 401 && sent && sent === token.get()) {
      dispatchEvent(new CustomEvent("tokenrefused", { detail: error.message }));
    }
    return { error };
  } catch {
    return { error: { status: 0, message: "the router does not answer" } };
  }
}
