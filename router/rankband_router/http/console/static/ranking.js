// A whole ladder, a page at a time. The address holds a rank and not a page token, so that it can be shared.

import { go, here, ladderOf, to } from "./address.js";
import { card, h, on } from "./dom.js";
import { listing, openLadder } from "./ladder.js";
import { blocked, pager } from "./panel.js";

const PAGE_SIZE = 25;

const starting = (rank) => ({ view: "ranking", ...ladderOf(here()), from: rank > 1 && rank });

export function ranking() {
  const from = Number(here().from ?? 1);
  const { board, page, obstacle } = openLadder({ n: PAGE_SIZE, from_rank: from });
  if (obstacle) return blocked(obstacle);
  const last = page.data && page.data.total - ((page.data.total - 1) % PAGE_SIZE);
  const hasMore = page.data && from + PAGE_SIZE <= page.data.total;
  return h("div.narrow", card("ranking", null,
    h("div.heading",
      h("h2", "Ranking"),
      h("form.inline", { id: "jump" },
        h("input", {
          name: "rank", type: "number", min: 1, max: 1e13, required: "", "aria-label": "Rank", placeholder: "Rank",
        }),
        h("button", "Go"))),
    listing(page, board, (player) => to({ view: "player", player })),
    pager({
      First: from > 1 && to(starting(1)),
      Previous: from > 1 && to(starting(from - PAGE_SIZE)),
      Next: hasMore && to(starting(from + PAGE_SIZE)),
      Last: (hasMore || from > page.data?.total) && to(starting(last)),
    })));
}

on("submit", "#jump", ({ elements }) => go(starting(elements.rank.valueAsNumber)));
