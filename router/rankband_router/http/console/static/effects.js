// What a change did, or would do, to each of a player's ladders.

import { h } from "./dom.js";
import { counted, scores } from "./format.js";
import { prose } from "./text.js";

// One score can feed 85 ladders.
const LISTED_MAX = 8;
// The change's own action says these already.
const IMPLIED = ["held", "hidden"];

/** `board` is the one that needs no mention. */
export function effects(all, board) {
  const told = all.filter((effect) => !IMPLIED.includes(effect.fact));
  const side = (value) => (value?.score ? scores(value).join(" / ") : prose(value ?? "none"));
  const where = ({ fact, period, segment, hidden, ...effect }) => fact
    ?? [effect.board !== board && effect.board, period === "all" ? "all time" : period, segment, hidden && "(hidden)"]
      .filter(Boolean).join(" ");
  return told.length && h("ul.effects",
    told.slice(0, LISTED_MAX).map((effect) =>
      h("li", h("span.muted", `${where(effect)}: `), side(effect.before), " → ", side(effect.after))),
    told.length > LISTED_MAX && h("li.muted", `and ${counted(told.length - LISTED_MAX, "other")}`));
}
