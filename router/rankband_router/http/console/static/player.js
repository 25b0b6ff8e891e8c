// A player's page: whether they are hidden, their ranks, their held scores and their history.

import { actionButton } from "./actions.js";
import { here, to } from "./address.js";
import { url } from "./api.js";
import { badge, card, empty, h, link, notice } from "./dom.js";
import { watch } from "./feed.js";
import { findForm, suggestion } from "./find.js";
import { counted, moment, whole } from "./format.js";
import { changes } from "./history.js";
import { scoreOf } from "./ladder.js";
import { answer, blocked, locked, pager } from "./panel.js";
import { heldScores } from "./quarantine.js";
import { may, mayChange, mayLookUp, ownPlayer, readOnlyNote } from "./session.js";
import { exact, prose } from "./text.js";

const RANKS_A_PAGE = 25;

export function playerPage() {
  const { player = ownPlayer(), ranks, history } = here();
  if (!mayLookUp(player ?? "")) return blocked(locked("a service token, or this player's"));
  const search = may("ladders") && findForm(player);
  if (!player) return h("div.narrow", card("person", "Find a player", search));

  const profile = watch(url("../v1/profile", { player, n: RANKS_A_PAGE, page: ranks }), 5_000);
  const [hidden, held, past] = may("support")
    ? [url("hidden", { player }), url("held", { player }), url("history", { player, page: history })]
      .map((address) => watch(address, 5_000))
    : [];
  const paging = (key, feed, first, next) => pager({
    [first]: here()[key] && to({ ...here(), [key]: "" }),
    [next]: feed.data?.next && to({ ...here(), [key]: feed.data.next }),
  });
  return h("div.narrow",
    card("person", null, search, heading(player, profile.data, hidden?.data, held?.data),
      hidden?.error ? answer(hidden, hiding) : hidden?.data && hiding(hidden.data), readOnlyNote()),
    card("ranks", "Ranks in open ladders",
      answer(profile, (data) => places(data, player, hidden?.data?.hidden)), paging("ranks", profile, "First", "Next")),
    (held?.error || held?.data?.held.length) && card("held", "Held scores", answer(held, (data) => [
      heldScores(data.held),
      data.next && h("p.more", link(to({ view: "quarantine", player }), "See all of them in the quarantine")),
    ])),
    card("history", "History", past
      ? [answer(past, (data) => changes(data, player)), paging("history", past, "Latest", "Earlier")]
      : locked("a support token")));
}

function heading(player, profile, state, queue) {
  const name = profile?.entries[0]?.name;
  return h("div.heading",
    h("h2.who", name && prose(name), exact(player)),
    state && (state.hidden ? badge("bad", "hidden") : badge("good", "not hidden")),
    queue?.held.length && badge("warn", `${queue.next ? "over " : ""}${counted(queue.held.length, "score")} held`),
    state && mayChange("hide") && actionButton(state.hidden ? "unhide" : "hide", { player }));
}

function hiding({ hidden }) {
  return hidden && notice("bad", "Hidden by ", exact(hidden.by), ` since ${moment(hidden.since)}`,
    hidden.reason ? [": ", prose(hidden.reason)] : ".");
}

function places({ entries }, player, isHidden) {
  if (!entries.length) {
    return isHidden ? empty("A hidden player has no rank.")
      : empty(exact(player), " has no score in any open ladder.", suggestion(player));
  }
  return h("ol.entries.places", entries.map(({ board, period, segment, ...place }) =>
    h("li", { "data-key": [board, period, segment] },
      h("a", { href: to({ board, period: period ?? "all", segment, player }) },
        h("span.rank", `${place.exact ? "" : "about "}#${whole(place.rank)}`),
        h("span.line",
          h("span.who", h("span", board),
            h("span", [period ?? "all time", segment, counted(place.total, "player")].filter(Boolean).join(" · "))),
          (place.tier ?? place.league) && badge("plain", place.tier ?? place.league),
          scoreOf(place))))));
}
