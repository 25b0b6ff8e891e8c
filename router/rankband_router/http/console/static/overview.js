// The first page: a ladder's top, one player's place in it, its scores and bands, and the cluster.

import { here, ladderOf, to } from "./address.js";
import { boardUrl, url } from "./api.js";
import { isDescending, isTournament, round } from "./board.js";
import { chart } from "./chart.js";
import * as cluster from "./cluster.js";
import { $, card, empty, facts, h, link, on } from "./dom.js";
import { watch } from "./feed.js";
import { findForm, suggestion } from "./find.js";
import { percent, whole } from "./format.js";
import { entries, listing, openLadder } from "./ladder.js";
import { answer, inexact, locked } from "./panel.js";
import { isVisitor, may, mayLookUp, ownPlayer } from "./session.js";
import { exact } from "./text.js";

const CHART_WIDTH_MIN = 240;

export const statusFeed = () => may("cluster") && watch("status", 2_000);
const entryOf = (page, player) => page?.entries.find((entry) => entry.player === player);
const finding = (player) => to({ ...ladderOf(here()), player });

export function overview() {
  const { board, page, obstacle } = openLadder({});
  const top = obstacle ? card("obstacle", null, obstacle) : card("top", "Top 10", listing(page, board, finding));
  if (isVisitor()) return h("div.narrow", top);

  const ladder = ladderOf(here());
  const player = may("ladders") ? here().player : ownPlayer();
  const near = page && player && watch(board.leagues
    ? boardUrl("league", { board: board.name, period: ladder.period, player, details: true })
    : boardUrl("around", { ...ladder, player, details: true }), 2_000);
  const status = statusFeed();
  const bands = page && status && watch(url("bands", ladder), 2_000);
  const listed = (bands && !bands.error && bands.data?.bands) || [];
  const colourOf = cluster.palette(status?.data);
  const forAdmins = (feed, view) => (feed ? answer(feed, view) : locked("an admin token"));
  const rank = entryOf(near?.data, player)?.rank;

  const players = [
    page && top,
    page && card("found", may("ladders") ? "Find a player" : "Your place",
      may("ladders") && findForm(player), near && found(near, player)),
    board && isTournament(board) && card("round", "Tournament",
      answer(watch(boardUrl("tournament", { board: board.name, period: ladder.period, player }), 5_000),
        (state) => round(state, board, player))),
  ];
  const service = [
    !page && top,
    page && card("histogram", "Scores and bands", histogram(board, { bands: listed, rank, colourOf })),
    page && card("bands", "Bands, best first", forAdmins(bands, (data) => cluster.bands(data, colourOf))),
    card("nodes", "Nodes", forAdmins(status, (data) => cluster.nodes(data, colourOf))),
    status?.data?.ingests.length && card("topics", "Kafka", answer(status, cluster.topics)),
    card("moves", "Moves", forAdmins(status, (data) => cluster.moves(data, listed, colourOf))),
  ];
  return h("div.columns", h("div.players", players), h("div", service));
}

function histogram(board, marks) {
  if (!may("ladders")) return locked("a service token");
  if (board.leagues) return empty("Ranks are within groups. Find a player to see theirs.");
  return answer(watch(url("histogram", ladderOf(here())), 5_000), (data) => {
    if (!data.total) return inexact(data) || empty("No scores here yet.");
    const width = Math.max($("histogram")?.firstChild.clientWidth ?? 0, CHART_WIDTH_MIN);
    return [inexact(data), chart({ histogram: data, descending: isDescending(board), width, ...marks })];
  });
}

function found(feed, player) {
  const more = h("p.more", link(to({ view: "player", player }), "Open the player's page"));
  if (feed.error?.reason !== "PLAYER_NOT_RANKED") return [answer(feed, (page) => place(page, player)), more];
  return [empty(exact(player), " has no score in this ladder.", suggestion(player)), more];
}

/** Among their neighbours, or in their league's group. */
function place(page, player) {
  if (page.waiting) return empty(exact(player), " gets a group once the last period is final.");
  if (page.league && !page.group) {
    return empty(exact(player), ` is in ${page.league}, and has no score in this period.`);
  }
  const own = entryOf(page, player);
  const share = () => ` · top ${percent(Math.min((100 * own.rank) / page.total, 100))}%`;
  const row = (entry) => ({
    href: mayLookUp(entry.player) && finding(entry.player), marked: entry === own, opened: entry === own,
  });
  return [
    inexact(page),
    own && h("p.standing",
      h("strong", `#${whole(own.rank)}`), ` of ${whole(page.total)}`, page.league ? ` in ${page.league}` : share()),
    entries(page, row),
    page.group && facts(`Group ${page.group}`),
  ];
}

// On a phone the answer to a tap is below the screen's edge.
on("click", "#top [data-key]", ({ dataset }) =>
  mayLookUp(dataset.key) && $("found").scrollIntoView({ block: "nearest" }));
