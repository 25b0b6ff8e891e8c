// The lists from which a board, a period and a segment are chosen.

import { go, here, ladderOf } from "./address.js";
import { boardUrl, query, url } from "./api.js";
import { about } from "./board.js";
import { $, h, on, show } from "./dom.js";
import { watch } from "./feed.js";
import { counted } from "./format.js";
import { may, ownPlayer, session } from "./session.js";

const WINDOWS = { all: "All time", daily: "Today", weekly: "This week", monthly: "This month", season: "This season" };
// No segment has this name.
const OTHER = " ";

let drawnFrom = [];

const option = (value, label = value) => h("option", { value }, label);
const when = ({ window, period }) => query({ window, period });

/** A service token lists the boards. A player's has only the ladders that the player is in. */
function listing() {
  if (may("ladders")) return watch("../v1/boards?", 10_000, "boards");
  return ownPlayer() && watch(url("../v1/profile", { player: ownPlayer(), n: 1_000 }), 30_000);
}

/** A feed, if there is one, and the names that it has so far. */
export function boards() {
  const feed = listing();
  const listed = feed?.data?.boards?.map((one) => one.name) ?? feed?.data?.entries.map((one) => one.board) ?? [];
  return { feed, names: may("ladders") ? listed : [...new Set([...listed, ...session().boards ?? []])] };
}

export const definition = (board) => watch(url("board", { board }), 10_000);

/** `chooses` is "ladder", "board" where all boards can be chosen at once, or nothing. */
export function drawChoice(chooses) {
  const { board, window, period } = here();
  const listed = chooses && listing();
  const defined = chooses === "ladder" && board && definition(board).data;
  const periods = defined && watch(boardUrl("periods", { board }), 30_000).data;
  const segments = defined && may("ladders") && !defined.leagues
    && watch(boardUrl("segments", { board, window, period }), 10_000).data;
  // There may be 10,000 boards, which are too many to go through for each change of a score.
  const from = [chooses, location.hash, listed?.data, defined, periods, segments];
  if (from.every((one, index) => one === drawnFrom[index])) return;
  if (location.hash !== drawnFrom[1]) $("other").parentNode.hidden = true;
  drawnFrom = from;
  const names = chooses ? [...new Set([...boards().names, board])].filter(Boolean) : [];
  const isOnlyChoice = !listed && defined;
  $("choice").hidden = !names.length || !(listed || defined);
  fill("board", board,
    !isOnlyChoice && [chooses === "board" && option("", "All boards"), names.map((one) => option(one))]);
  fill("period", when(here()), defined && periodOptions(defined, periods?.periods ?? []));
  fill("segment", $("other").parentNode.hidden ? here().segment : OTHER,
    defined && !defined.leagues && segmentOptions(defined, segments, listed?.data?.entries ?? []));
  show($("about"), defined && [isOnlyChoice && h("h2", board), about(defined)]);
}

function fill(id, value = "", options) {
  $(id).parentNode.hidden = !options;
  show($(id), options);
  // Setting it anew would move the highlight of a list that is open.
  if ($(id).value !== value) $(id).value = value;
}

/** Each value is the query that chooses it. What the address names is offered even if it is not listed. */
function periodOptions(board, periods) {
  const current = board.windows.map((window, index) => [index ? when({ window }) : "", WINDOWS[window]]);
  const named = periods
    .filter((period) => period.window !== "all")
    .map((period) => [when({ period: period.name }), `${period.name} (${period.state})`]);
  const chosen = when(here());
  const isListed = [...current, ...named].some(([value]) => value === chosen);
  if (!isListed) current.push([chosen, here().period ?? here().window]);
  return [
    current.map((pair) => option(...pair)),
    named.length && h("optgroup", { label: "By name" }, named.map((pair) => option(...pair))),
  ];
}

/** Those that the board declares, those that the player is in, and those with scores if the token may list them. */
function segmentOptions(board, listed, places) {
  const own = places.filter((place) => place.board === board.name).map((place) => place.segment);
  const totals = new Map(listed ? listed.segments.map(({ name, total }) => [name, total]) : []);
  const declared = board.segments.filter((name) => !name.endsWith("*"));
  const names = [...new Set([...totals.keys(), ...declared, ...own, here().segment])].filter(Boolean).sort();
  const isWhole = (listed && !listed.next) || (declared.length && declared.length === board.segments.length);
  return [
    option("", board.no_global ? "Choose a segment" : "Global"),
    names.map((name) => option(name, totals.has(name) ? `${name} (${counted(totals.get(name), "player")})` : name)),
    !isWhole && option(OTHER, "Another segment…"),
  ];
}

/** The player stays in view, and a place in a list does not. */
const choose = (ladder) => go({ view: here().view, ...ladder, player: here().player });

on("change", "#board", ({ value }) => choose({ board: value }));
on("change", "#period", ({ value }) => {
  const { board, segment } = here();
  choose({ board, ...Object.fromEntries(new URLSearchParams(value)), segment });
});
on("change", "#segment", ({ value }) => {
  $("other").parentNode.hidden = value !== OTHER;
  if (value !== OTHER) choose({ ...ladderOf(here()), segment: value });
});
on("change", "#other", ({ value }) => choose({ ...ladderOf(here()), segment: value.trim() }));
