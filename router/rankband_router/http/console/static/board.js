// The views of a board: its definition, its periods and its players.

import { badge, empty, h, notice } from "./dom.js";
import { counted, percent, score, whole } from "./format.js";

const WINDOWS = { all: "All time", daily: "Today", weekly: "This week", monthly: "This month", season: "This season" };
const OPERATORS = { best: "keeps the best", set: "keeps the latest", add: "adds up" };
const MOVES = { up: ["good", "▲ up"], down: ["bad", "▼ down"] };

export const isTournament = (board) => Boolean(board?.schedule || board?.join || board?.max_entrants || board?.max_attempts);
const clock = (time) => time.slice(0, 16).replace("T", " ");
export const isDescending = (board) => board.columns[0].order === "desc";
export const option = (value, label = value) => h("option", { value }, label);

export function about(board) {
  return [
    board.description && h("bdi", board.description),
    badge("plain", OPERATORS[board.operator]),
    badge("plain", isDescending(board) ? "higher is better" : "lower is better"),
    board.leagues && badge("plain", `${counted(board.leagues.length, "league")}, in groups of ${board.group_size}`),
    board.schedule && badge("plain", board.schedule),
    board.public && badge("plain", "public"),
  ];
}

/** Each value is the query that chooses it. `chosen` is offered even if it is not listed. */
export function periodOptions(board, periods, chosen) {
  const current = (board?.windows ?? []).map((name, index) => [index ? `window=${name}` : "", WINDOWS[name]]);
  const named = periods
    .filter((period) => period.window !== "all")
    .map((period) => [`period=${period.name}`, `${period.name} (${period.state})`]);
  const listed = [...current, ...named].some(([value]) => value === chosen);
  if (!listed) current.push([chosen, chosen.split("=")[1] ?? "–"]);
  return [
    current.map((pair) => option(...pair)),
    named.length && h("optgroup", { label: "By name" }, named.map((pair) => option(...pair))),
  ];
}

export function top(page) {
  if (!page.entries.length) return page.exact ? empty("No scores here yet.") : inexact(page);
  const ends = page.period_end && `until ${clock(page.period_end)}`;
  const facts = [counted(page.total, "player"), page.period, ends].filter(Boolean);
  return [inexact(page), entries(page), h("p.footnote", facts.join(" · "))];
}

export const entryOf = (page, player) => page?.entries.find((entry) => entry.player === player);

export function found(page, player) {
  const own = entryOf(page, player);
  return [
    inexact(page),
    own && h("p.standing",
      h("strong", `#${whole(own.rank)}`),
      ` of ${whole(page.total)} · top ${percent(Math.min((100 * own.rank) / page.total, 100))}%`),
    entries(page, player),
    own?.metadata && h("p.footnote", "Metadata: ", h("bdi", own.metadata)),
  ];
}

export function group(page, player) {
  if (page.waiting) return empty(h("bdi", player), " gets a group once the last period is final.");
  if (!page.group) return empty(h("bdi", player), ` is in ${page.league}, and has no score in this period.`);
  const own = entryOf(page, player);
  return [
    inexact(page),
    own && h("p.standing", h("strong", `#${own.rank}`), ` of ${page.total} in ${page.league}`),
    entries(page, player),
    h("p.footnote", `Group ${page.group}`),
  ];
}

export function round(state, player) {
  const dates = [state.start && `from ${clock(state.start)}`, state.end && `until ${clock(state.end)}`];
  const places = state.max_entrants ? ` of at most ${whole(state.max_entrants)}` : "";
  const left = state.attempts_left === null ? "" : `, and has ${counted(state.attempts_left, "attempt")} left`;
  return [
    h("p", h("strong", state.period), " ", badge(state.state === "open" ? "good" : "plain", state.state)),
    state.entrants !== null && h("p", counted(state.entrants, "entrant") + places),
    "joined" in state && h("p", h("bdi", player), ` has ${state.joined ? "" : "not "}joined${left}.`),
    h("p.footnote", dates.filter(Boolean).join(" ")),
  ];
}

export const inexact = (reply) => !reply.exact && notice("warn", "Not exact: part of the ladder is out of reach.");

function entries(page, marked) {
  return h("table.entries", h("tbody", page.entries.map((entry) => h(entry.player === marked ? "tr.marked" : "tr",
    h("td.number.muted", whole(entry.rank)),
    // `bdi` keeps a name's direction marks from reordering its row.
    h("td.who", h("button", { "data-player": entry.player, title: entry.player },
      h("bdi", entry.name ?? entry.player), entry.name && h("bdi.muted", entry.player))),
    h("td", MOVES[entry.move] ? badge(...MOVES[entry.move])
      : (entry.tier ?? entry.league) && badge("plain", entry.tier ?? entry.league)),
    h("td.number", score(entry.score_text ?? entry.score),
      entry.subscores?.map((one) => h("span.muted", ` / ${score(one)}`))),
  ))));
}
