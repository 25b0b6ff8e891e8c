// The box that finds a player by their id.

import { go, here, ladderOf, to } from "./address.js";
import { boardUrl, read, url } from "./api.js";
import { h, link, on } from "./dom.js";
import { may } from "./session.js";
import { exact, readings } from "./text.js";

const showing = (player) => ({ view: here().view, ...ladderOf(here()), player });

export function findForm(player = "") {
  return h("form.inline", { id: "find" },
    h("input", {
      id: "player", type: "search", value: player, "aria-label": "Player id", placeholder: "Player id",
      autocapitalize: "off", autocomplete: "off", spellcheck: "false",
    }),
    h("button", "Find"));
}

/** For an id that matched nobody and has stray spaces. */
export function suggestion(player) {
  const tidy = readings(player).at(-1);
  return tidy !== player && [" Try ", link(to(showing(tidy)), exact(tidy)), "."];
}

async function isKnown(player) {
  const ladder = ladderOf(here());
  const [profile, rank, history] = await Promise.all([
    read(url("../v1/profile", { player, n: 1 })),
    ladder.board && read(boardUrl("rank", { ...ladder, player })),
    may("support") && read(url("history", { player })),
  ]);
  return profile.data?.entries.length || rank?.data || history?.data?.changes.length;
}

// An id can have spaces, so the text as it was typed comes first.
on("submit", "#find", async ({ elements: { player: box } }) => {
  const [typed, from] = [box.value, location.hash];
  const ids = readings(typed);
  const known = ids.length > 1 ? await Promise.all(ids.map(isKnown)) : [];
  if (box.value !== typed || location.hash !== from) return;
  box.value = ids.find((_, index) => known[index]) ?? typed;
  go(showing(box.value));
});
on("input", "#player", ({ value }) => value || go(showing("")));
