// Ties the page together. The address's fragment says which ladder is in view, feeds read it, and `draw` shows them.

import * as boardViews from "./board.js";
import { chart } from "./chart.js";
import * as cluster from "./cluster.js";
import { empty, h, notice, show } from "./dom.js";
import { Feed, token } from "./feed.js";
import { time } from "./format.js";

const CHART_WIDTH_MIN = 240;

const $ = (id) => document.getElementById(id);
const viewOf = (id) => $(id).querySelector(".view");

const feeds = {
  status: new Feed(2_000, update),
  boards: new Feed(10_000, update, "boards"),
  board: new Feed(10_000, update),
  periods: new Feed(30_000, update),
  top: new Feed(1_000, update),
  round: new Feed(5_000, update),
  found: new Feed(2_000, update),
  bands: new Feed(2_000, update),
  histogram: new Feed(5_000, update),
};
let player = "";
let choiceDrawnFrom = [];

function chosen() {
  const { board = "", segment = "", period, window } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  return { board, segment, when: query({ period }) || query({ window }) };
}

/** Of the values that are set. */
const query = (fields) => new URLSearchParams(Object.entries(fields).filter(([, value]) => value)).toString();
const joined = (...queries) => queries.filter(Boolean).join("&");
const fragment = ({ board, when, segment }) => `#${joined(query({ board }), when, query({ segment }))}`;

function update() {
  const first = feeds.boards.data?.boards[0];
  if (!chosen().board && first) history.replaceState(null, "", fragment({ board: first.name }));
  const { board, when, segment } = chosen();
  const path = `../v1/boards/${encodeURIComponent(board)}`;
  const ladder = (fields) => joined(query(fields), when, query({ segment }));
  feeds.status.follow("status");
  feeds.boards.follow("../v1/boards");
  feeds.board.follow(board && path);
  feeds.periods.follow(board && `${path}/periods`);
  feeds.top.follow(board && `${path}/top?${ladder({ details: true })}`);
  // What to read next depends on the board's definition.
  const definition = feeds.board.data;
  const period = new URLSearchParams(when).get("period");
  const near = definition?.leagues ? `league?${query({ player, period, details: true })}`
    : `around?${ladder({ player, details: true })}`;
  feeds.found.follow(board && player && `${path}/${near}`);
  feeds.round.follow(boardViews.isTournament(definition) ? `${path}/tournament?${query({ player, period })}` : null);
  feeds.bands.follow(board && `bands?${ladder({ board })}`);
  feeds.histogram.follow(board && !definition?.leagues && `histogram?${ladder({ board })}`);
  draw();
}

function draw() {
  const { status, boards, board, top, round, found, bands, histogram } = feeds;
  const colourOf = cluster.palette(status.data);
  const listed = bands.data?.bands ?? [];
  drawHeader();
  drawChoice();
  panel("nodes", status, "an admin token", (data) => cluster.nodes(data, colourOf));
  panel("moves", status, "an admin token", (data) => cluster.moves(data, listed, colourOf));
  for (const id of ["choice", "top", "found", "bands"]) $(id).hidden = !chosen().board;
  $("round").hidden = !boardViews.isTournament(board.data);
  if (!chosen().board) {
    return panel("histogram", boards, "a service token", () =>
      empty("There are no boards yet. Make one with ", h("code", "rankband board create NAME"), "."));
  }
  panel("round", round, "a service token, or this player's", (data) => boardViews.round(data, player));
  panel("top", top, "a service token", boardViews.top);
  panel("bands", bands, "an admin token", (data) => cluster.bands(data, colourOf));
  if (board.data?.leagues) show(viewOf("histogram"), empty("Ranks are within groups. Find a player to see theirs."));
  else panel("histogram", histogram, "a service token", (data) => {
    if (!data.total) return boardViews.inexact(data) || empty("No scores here yet.");
    return board.data ? [boardViews.inexact(data), chart({
      histogram: data,
      bands: bands.error && !histogram.error ? [] : listed,
      descending: boardViews.isDescending(board.data),
      rank: boardViews.entryOf(found.data, player)?.rank,
      width: Math.max(viewOf("histogram").clientWidth, CHART_WIDTH_MIN),
      colourOf,
    })] : h("p.loading", "Loading…");
  });
  if (!player) show(viewOf("found"));
  else if (found.error?.reason !== "PLAYER_NOT_RANKED") {
    panel("found", found, "a service token, or this player's", (data) =>
      ("waiting" in data ? boardViews.group : boardViews.found)(data, player));
  } else show(viewOf("found"), empty(h("bdi", player), " has no score in this ladder."));
}

/** Shows a feed's answer, or why there is none. */
function panel(id, feed, needs, view) {
  const { data, error } = feed;
  if (feed.refused) return show(viewOf(id), empty(`This needs ${needs}.`));
  if (error?.reason === "NOT_STARTED") return show(viewOf(id), empty("No round is running."));
  if (!data) return show(viewOf(id), error ? notice("bad", error.message) : h("p.loading", "Loading…"));
  // That the router is gone is said once, at the top.
  const why = error?.status ? `: ${error.message}` : ".";
  const age = error && h("p.age.warn", `As of ${time(feed.readAt)}${why}`);
  show(viewOf(id), h(error ? "div.stale" : "div", view(data)), age);
}

function drawHeader() {
  const { status } = feeds;
  const refusal = [status, feeds.boards].find((feed) => feed.refused)?.error;
  const silent = Object.values(feeds).some((feed) => feed.error?.status === 0) && (status.error || !status.data);
  show($("health"), cluster.health(status));
  show($("alerts"),
    silent && notice("bad", "The router does not answer. Trying again…"),
    status.data && !status.error && cluster.alerts(status.data));
  $("sign-out").hidden = !token.get();
  $("sign-in").hidden = !refusal;
  show($("refusal"), token.get() && refusal
    ? `Refused: ${refusal.message}.`
    : ["Auth is on. Get a token with ", h("code", "rankband token create admin NAME"), ". It stays in this tab."]);
}

function drawChoice() {
  // There may be 10,000 boards, which are too many to go through for each change of a score.
  const from = [location.hash, feeds.boards.data, feeds.board.data, feeds.periods.data];
  if (from.every((one, index) => one === choiceDrawnFrom[index])) return;
  choiceDrawnFrom = from;
  const { board, when } = chosen();
  const names = new Set([...(feeds.boards.data?.boards ?? []).map((one) => one.name), board]);
  show($("board"), [...names].map((name) => boardViews.option(name)));
  show($("period"), boardViews.periodOptions(feeds.board.data, feeds.periods.data?.periods ?? [], when));
  show($("about"), feeds.board.data && boardViews.about(feeds.board.data));
  // Setting it anew would move the highlight of a list that is open.
  for (const [id, value] of [["board", board], ["period", when]]) if ($(id).value !== value) $(id).value = value;
  document.title = board ? `${board} · Rankband` : "Rankband";
}

function navigated() {
  $("segment").value = chosen().segment;
  update();
}

function useToken(text) {
  token.set(text);
  $("token").value = "";
  for (const feed of Object.values(feeds)) feed.follow(null);
  update();
}

function find(id) {
  player = $("player").value = id;
  update();
}

addEventListener("submit", (event) => event.preventDefault());
addEventListener("hashchange", navigated);
addEventListener("resize", draw);
addEventListener("click", (event) => {
  const id = event.target.closest("[data-player]")?.dataset.player;
  if (id) find(id);
});
$("board").onchange = () => location.assign(fragment({ board: $("board").value }));
$("period").onchange = () => location.assign(fragment({ ...chosen(), when: $("period").value }));
$("segment").onchange = () => location.assign(fragment({ ...chosen(), segment: $("segment").value.trim() }));
$("find").onsubmit = () => find($("player").value);
$("player").oninput = () => $("player").value || find("");
$("sign-in").onsubmit = () => useToken($("token").value.trim());
$("sign-out").onclick = () => useToken("");
navigated();
