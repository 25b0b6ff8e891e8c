// All that is in view is in the address's fragment, so that a reload or a shared link shows the same.

import { query } from "./api.js";

const LADDER = ["board", "window", "period", "segment"];
// The keys that each view takes, beside `view`. The overview has no name.
const KEYS = new Map([
  ["", [...LADDER, "player"]],
  ["ranking", [...LADDER, "from", "player"]],
  ["player", ["player", "ranks", "history"]],
  ["quarantine", ["board", "player", "page"]],
]);

const given = () => [...new URLSearchParams(location.hash.slice(1))];

export const here = () => Object.fromEntries(given().filter(([key, value]) => value && !faultOf(key, value)));
export const to = (fields) => `#${query(fields)}`;
export const go = (fields) => location.assign(to(fields));
export const ladderOf = (fields) => Object.fromEntries(LADDER.map((key) => [key, fields[key]]));

/** What is wrong with the address, if anything. A misspelt `segment` must not give the global ranking. */
export function mistake() {
  if (misplaced().length) return "The console's choices go after a # in the address, not after a ?.";
  const keys = given().map(([key]) => key);
  const twice = keys.find((key, index) => keys.indexOf(key) < index);
  return given().map((pair) => faultOf(...pair)).find(Boolean) ?? (twice && `The address has “${twice}” twice.`);
}

/** The address without its mistakes. */
export const mended = () => location.pathname + to({ ...Object.fromEntries(misplaced()), ...here() });

/** Only our own keys, as sites add theirs to a link that is shared. */
const misplaced = () =>
  [...new URLSearchParams(location.search)].filter(([key]) => ["view", "player", ...LADDER].includes(key));

function faultOf(key, value) {
  if (key === "view") return !KEYS.has(value) && `There is no view “${value}”, only ranking, player and quarantine.`;
  const keys = KEYS.get(Object.fromEntries(given()).view) ?? KEYS.get("");
  if (!keys.includes(key)) return `The address has “${key}”, but this page takes only ${keys.join(", ")}.`;
  return key === "from" && !/^[1-9]\d{0,13}$/.test(value) && "In the address, “from” must be a rank, from 1.";
}
