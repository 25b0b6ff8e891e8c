// What the overview and the ranking share: whether the chosen ladder can be shown, and a page of its players.

import { here, ladderOf, to } from "./address.js";
import { boardUrl } from "./api.js";
import { boards, definition } from "./choice.js";
import { badge, empty, facts, h, notice } from "./dom.js";
import { watch } from "./feed.js";
import { counted, moment, scores, whole } from "./format.js";
import { answer, failure, inexact, loading, locked } from "./panel.js";
import { isVisitor, may, mayLookUp, session } from "./session.js";
import { exact, prose } from "./text.js";

const MOVES = { up: ["good", "▲ up"], down: ["bad", "▼ down"] };

/**
 * Gives the `board`, and a feed of the `page` that `fields` choose if the token may read one.
 * Or it gives an `obstacle`: one thing to show in place of all the views of the ladder.
 */
export function openLadder(fields) {
  const ladder = ladderOf(here());
  if (!ladder.board) return { obstacle: noBoard() };
  const defined = definition(ladder.board);
  const board = defined.data;
  if (defined.refused) return { obstacle: notForToken(ladder.board) };
  if (defined.error?.status === 404) {
    return { obstacle: notice("bad", "No board is named ", exact(ladder.board), ".") };
  }
  if (!board) return { obstacle: defined.error ? failure(defined) : loading() };
  if (board.no_global && !ladder.segment) {
    return { board, obstacle: empty("This board has no global ranking. Choose a segment above.") };
  }
  const page = watch(boardUrl("top", { ...ladder, ...fields, details: true }), 1_000);
  if (![400, 404, 409].includes(page.error?.status)) return { board, page };
  return { board, obstacle: page.error.reason === "NOT_STARTED" ? empty("No round is running.") : failure(page) };
}

function noBoard() {
  const { feed } = boards();
  if (!feed) return locked("a token, or the address of a public board");
  return answer(feed, () => {
    if (!may("ladders")) return empty("This player has no score yet.");
    if (session().boards) return empty(`None of this token's boards exists: ${session().boards.join(", ")}.`);
    return empty("There are no boards yet. Make one with ", h("code", "rankband board create NAME"), ".");
  });
}

function notForToken(board) {
  if (isVisitor()) return h("p.locked", "No public board is named ", exact(board), ". Sign in to see a private one.");
  const own = session().boards?.join(", ");
  return notice("warn", "This token is not for the board ", exact(board), `. It is for ${own}.`);
}

/** A tap on a row leads to `lookUp(player)`. If the token may not look them up, it opens the row where it is. */
export function listing(feed, board, lookUp) {
  if (feed.refused && !board.public) return locked("a service token, as the board is not public");
  const { player: chosen } = here();
  const row = (entry) => {
    const marked = entry.player === chosen;
    if (mayLookUp(entry.player)) return { href: lookUp(entry.player), marked };
    return { href: to({ ...here(), player: marked ? "" : entry.player }), marked, opened: marked };
  };
  return answer(feed, (page) => {
    const none = page.total ? `The ladder has only ${counted(page.total, "player")}.` : "No scores here yet.";
    const ends = page.period_end && `until ${moment(page.period_end, board.timezone)}`;
    return [
      inexact(page),
      page.entries.length ? entries(page, row) : page.exact && empty(none),
      facts(page.total && counted(page.total, "player"), page.period, ends),
    ];
  });
}

/** `row` gives each entry's `href`, and says whether it is `marked` and `opened`. */
export function entries(page, row) {
  return h("ol.entries", page.entries.map((entry) => {
    const { href = false, marked, opened } = row(entry);
    const label = entry.tier ?? entry.league;
    return h(marked ? "li.marked" : "li", { "data-key": entry.player },
      h("a", { href },
        h("span.rank", whole(entry.rank)),
        h("span.line",
          h("span.who", entry.name && prose(entry.name), exact(entry.player)),
          MOVES[entry.move] ? badge(...MOVES[entry.move]) : label && badge("plain", label),
          scoreOf(entry))),
      opened && facts(entry.time && `Scored ${moment(entry.time)}`, entry.metadata && prose(entry.metadata)));
  }));
}

/** Its columns wrap one by one. */
export const scoreOf = (place) =>
  h("span.score", scores(place).map((text, index) => (index ? [" ", h("span.muted", `/ ${text}`)] : h("span", text))));
