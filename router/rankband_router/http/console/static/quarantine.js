// The scores that are held, as a queue to work through.

import { actionButton } from "./actions.js";
import { here, to } from "./address.js";
import { url } from "./api.js";
import { card, empty, facts, h, link } from "./dom.js";
import { watch } from "./feed.js";
import { moment, scores } from "./format.js";
import { scoreOf } from "./ladder.js";
import { answer, blocked, locked, pager } from "./panel.js";
import { may, mayChange, readOnlyNote } from "./session.js";
import { exact, prose } from "./text.js";

export function quarantine() {
  if (!may("support")) return blocked(locked("a support token"));
  const { board, player, page } = here();
  const queue = watch(url("held", { board, player, page }), 5_000);
  return h("div.narrow", card("queue", "Held scores",
    player && facts(["Only those of ", exact(player)], link(to({ view: "quarantine", board }), "Show everyone's")),
    readOnlyNote(),
    answer(queue, ({ held, next }) =>
      (held.length ? heldScores(held) : empty(page || next ? "No score is on this page." : "No score is held."))),
    pager({
      First: page && to({ ...here(), page: "" }),
      Next: queue.data?.next && to({ ...here(), page: queue.data.next }),
    })));
}

export function heldScores(held) {
  return h("ol.records", held.map((one) => {
    const { board, player, id } = one;
    const subject = { board, player, id, score: scores(one).join(" / ") };
    return h("li", { "data-key": [board, id, player] },
      h("div",
        h("p.summary", scoreOf(one), " by ", link(to({ view: "player", player }), exact(player)), ` on ${board}`),
        h("p", h("span.badge.warn", one.rule), " ", prose(one.reason)),
        facts(moment(one.time), ...one.segments, one.event_id && ["event ", exact(one.event_id)],
          ["sent by ", exact(one.caller)], one.metadata && prose(one.metadata))),
      mayChange("support") && h("div.buttons", actionButton("approve", subject), actionButton("reject", subject)));
  }));
}
