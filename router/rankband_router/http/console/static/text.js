// Text that users wrote. `bdi` keeps its direction marks from reordering what stands around it.

import { h } from "./dom.js";

// Spaces at either end or in a row, and characters that show as nothing or as a space.
const UNSEEN = /(^ +| +$| {2,}|[^\S ]|[\p{Cc}\p{Cf}])/u;

export const prose = (text) => h("bdi", text);

/** An id, with all that tells it from another id made visible. Copying it still gives the id. */
export function exact(text) {
  return h("bdi.exact", text.split(UNSEEN).map((piece, index) => (index % 2 ? [...piece].map(unseen) : piece)));
}

function unseen(character) {
  const code = character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0");
  return h("span.unseen", { "data-sign": character === " " ? "·" : `U+${code}` }, h("span", character));
}

/** What a pasted id may have been meant as, the closest first. */
export function readings(text) {
  const trimmed = text.replace(/^[\s\p{Cf}]+|[\s\p{Cf}]+$/gu, "");
  return [...new Set([text, trimmed, trimmed.replace(/\s+/g, " ")])].filter(Boolean);
}
