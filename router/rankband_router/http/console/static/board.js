// The views of a board's definition and of its tournament.

import { badge, h } from "./dom.js";
import { counted, moment, whole } from "./format.js";
import { exact, prose } from "./text.js";

const OPERATORS = { best: "keeps the best", set: "keeps the latest", add: "adds up" };

export const isTournament = (board) =>
  Boolean(board.schedule || board.join || board.max_entrants || board.max_attempts);
export const isDescending = (board) => board.columns[0].order === "desc";

export function about(board) {
  return [
    board.description && prose(board.description),
    badge("plain", OPERATORS[board.operator]),
    badge("plain", isDescending(board) ? "higher is better" : "lower is better"),
    board.leagues && badge("plain", `${counted(board.leagues.length, "league")}, in groups of ${board.group_size}`),
    board.schedule && badge("plain", `${board.schedule} (${board.timezone})`),
    board.public && badge("plain", "public"),
  ];
}

export function round(state, board, player) {
  const places = state.max_entrants ? ` of at most ${whole(state.max_entrants)}` : "";
  const left = state.attempts_left === null ? "" : `, and has ${counted(state.attempts_left, "attempt")} left`;
  return [
    h("p", h("strong", state.period), " ", badge(state.state === "open" ? "good" : "plain", state.state)),
    state.entrants !== null && h("p", counted(state.entrants, "entrant") + places),
    "joined" in state && h("p", exact(player), ` has ${state.joined ? "" : "not "}joined${left}.`),
    state.start && h("p.footnote", `From ${moment(state.start, board.timezone)}`),
    state.end && h("p.footnote", `Until ${moment(state.end, board.timezone)}`),
  ];
}
