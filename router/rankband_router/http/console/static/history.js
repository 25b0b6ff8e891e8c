// The view of a player's history.

import { actionButton } from "./actions.js";
import { to } from "./address.js";
import { badge, empty, facts, h, link } from "./dom.js";
import { effects } from "./effects.js";
import { moment, scores } from "./format.js";
import { scoreOf } from "./ladder.js";
import { mayChange } from "./session.js";
import { exact, prose } from "./text.js";

const TONES = {
  hold: "warn", approve: "good", unhide: "good", reject: "bad", hide: "bad", void: "bad", disqualify: "bad",
};
// The actions by which an event counts.
const COUNTED = ["submit", "approve"];
// Their effects on hidden scores only mirror those on the ladders.
const MIRRORED = ["hide", "unhide"];
const SIDES = { merge_in: " from ", merge_out: " into " };

const eventOf = (change) => `${change.board} ${change.event_id}`;

export function changes({ changes: listed, next, truncated }, player) {
  const voided = new Set(listed.filter((change) => change.action === "void").map(eventOf));
  return [
    listed.length
      ? h("ol.records", listed.map((change) => row(change, player, voided.has(eventOf(change)))))
      : !truncated && empty(next ? "No change is on this page." : "This player has no history."),
    truncated && facts("Earlier changes are no longer kept."),
  ];
}

function row(change, player, isVoided) {
  const { action, board, event_id: eventId, other_player: other, sent } = change;
  const counts = COUNTED.includes(action) && eventId;
  const subject = { board, player, eventId, score: sent && scores(sent).join(" / ") };
  return h("li", { "data-key": [change.time, action, eventOf(change)] },
    h("div",
      h("p.summary", badge(TONES[action] ?? "plain", action.replace("_", " ")), " ", sent && scoreOf(sent),
        other && [SIDES[action], link(to({ view: "player", player: other }), exact(other))],
        board && ` on ${board}`, change.period && `, ${change.period}`,
        counts && isVoided && [" ", badge("bad", "voided")]),
      change.reason && h("p.reason", prose(change.reason)),
      effects(change.effects.filter((effect) => !(effect.hidden && MIRRORED.includes(action))), board),
      facts(moment(change.time), ["by ", exact(change.caller)], eventId && ["event ", exact(eventId)],
        change.source && ["from ", prose(change.source)], sent?.metadata && prose(sent.metadata))),
    counts && !isVoided && mayChange("support") && h("div.buttons", actionButton("void", subject)));
}
