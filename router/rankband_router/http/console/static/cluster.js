// The views of the cluster. Its replies are protobuf's JSON, in which a 64-bit count is a string.

import { badge, empty, facts, h, notice, table } from "./dom.js";
import { bytes, counted, score, whole } from "./format.js";

const COLOURS = 8;
const TONES = { up: "good", loading: "warn", draining: "warn", drained: "plain", unreachable: "bad", down: "bad" };

const stateOf = (node) => node.state.replace("NODE_STATE_", "").toLowerCase();
const part = (ready, count) => (ready === count ? whole(count) : `${whole(ready)} of ${whole(count)}`);
const meter = (colour, value, max) => h(`progress.${colour}`, { value, max: Math.max(max, 1) });
const named = (name, colourOf) => h(`span.node.${colourOf(name)}`, name);

/** Gives each node its class, the same in every view. */
export function palette(status) {
  const names = status?.nodes.map((node) => node.id) ?? [];
  return (name) => (names.includes(name) ? `colour-${names.indexOf(name) % COLOURS}` : "");
}

/** Whether what is not served is on its way, as all through a rebalance, and so needs nobody. */
function isLoading({ leader, nodes }) {
  const stuck = (node) => node.trouble || stateOf(node) === "unreachable";
  return leader && !nodes.some(stuck) && nodes.some((node) => node.slots_serving < node.slots || node.bands_loading);
}

export function health({ data: status, error }) {
  if (error) return badge("bad", error.status ? "Health unknown" : "No answer");
  if (!status) return badge("plain", "Connecting…");
  if (!status.serving) return isLoading(status) ? badge("warn", "Loading") : badge("bad", "Not all serving");
  if (status.warnings.length) return badge("warn", `Serving, ${counted(status.warnings.length, "warning")}`);
  return badge("good", "Serving");
}

export function alerts(status) {
  const quoted = (text) => text.split("`").map((piece, index) => (index % 2 ? h("code", piece) : piece));
  const notices = (tone, texts) => texts.map((text) => notice(tone, quoted(text)));
  return [notices(isLoading(status) ? "warn" : "bad", status.problems), notices("warn", status.warnings)];
}

export function nodes(status, colourOf) {
  if (!status.nodes.length) return empty("No node has joined yet.");
  const most = Math.max(...status.nodes.map((node) => node.keys));
  const rows = status.nodes.map((node) => {
    const state = stateOf(node);
    const who = [named(node.id, colourOf), node.trouble ? badge("bad", "refuses writes") : badge(TONES[state], state)];
    if (TONES[state] === "bad") return [...who, ...Array(6).fill("–")];
    return [
      ...who,
      [whole(node.keys), meter(colourOf(node.id), node.keys, most)],
      part(node.slots_serving, node.slots),
      part(node.bands - node.bands_loading, node.bands),
      bytes(node.redis_bytes) + (Number(node.redis_bytes_max) ? ` of ${bytes(node.redis_bytes_max)}` : ""),
      bytes(node.process_bytes),
      `${whole(node.delivery_lag_s * 1000)} ms`,
    ];
  });
  return [
    table(["Node", "State", ">Keys", ">Slots", ">Bands", ">Redis", ">Process", ">Delivery lag"], rows),
    facts(counted(status.boards, "board"), counted(status.ladders, "ladder"), `leader: ${status.leader || "none"}`),
  ];
}

export function topics({ ingests }) {
  const state = ({ running, trouble }) =>
    (running ? (trouble ? badge("warn", "waiting") : badge("good", "reading")) : badge("bad", "no ingester"));
  return table(["Topic", "State", ">Lag", ">Periods kept open"], ingests.map((one) => [
    one.topic, state(one), whole(one.lag) + (one.running ? "" : " when last seen"), whole(one.periods_held),
  ]));
}

export function bands({ bands: listed, tail }, colourOf) {
  if (!listed.length) return empty("No bands. A ladder has them from its first score until its period closes.");
  const most = Math.max(...listed.map((band) => band.count ?? 0));
  return table(["Node", ">Players", ">Best", ">Worst", ">Reads/s", ">Writes/s"], [...listed.map((band) => [
    [
      named(band.node, colourOf),
      band.moving_to && badge("warn", `moving to ${band.moving_to}`),
      band.pinned_to && badge("plain", band.pinned_to === band.node ? "pinned" : `pinned to ${band.pinned_to}`),
    ],
    band.count
      ? [whole(band.count), meter(colourOf(band.node), band.count, most)]
      : badge(band.loading ? "warn" : "bad", band.loading ? "loading" : "out of reach"),
    ...[band.best_score, band.worst_score].map((end) => (end ? score(end) : "–")),
    whole(band.reads_per_s),
    whole(band.writes_per_s),
  ]), ...(tail ? [tailRow(tail)] : [])]);
}

function tailRow({ count, age_s }) {
  const age = age_s === undefined ? badge("warn", "being sorted") : badge("plain", `sorted ${whole(age_s)} s ago`);
  return [["Tail", age], count === undefined ? "–" : whole(count), "–", "–", "–", "–"];
}

/** `listed` has the bands of the ladder in view. */
export function moves(status, listed, colourOf) {
  const here = listed.filter((band) => band.moving_to);
  const others = status.ladders_moving - here.length;
  const loaded = Number(status.loading_keys);
  const wanted = Math.max(loaded, status.loading_keys_total);
  const items = [
    here.map((band) => [named(band.node, colourOf), " → ", named(band.moving_to, colourOf), ": keys of this ladder"]),
    others > 0 ? [`Moving keys of ${counted(others, here.length ? "other ladder" : "ladder")}`] : [],
    status.ladders_loading
      ? [[`Loading ${counted(status.ladders_loading, "ladder")}: ${whole(loaded)} of ${counted(wanted, "key")} or more`,
        meter("", loaded, wanted)]]
      : [],
    status.nodes.filter((node) => stateOf(node) === "draining").map((node) => [
      named(node.id, colourOf), ` is draining: ${counted(node.keys, "key")} and ${counted(node.slots, "slot")} left`]),
    status.nodes.filter((node) => stateOf(node) === "loading" && node.slots_serving < node.slots).map((node) => [
      named(node.id, colourOf), ` is loading ${counted(node.slots - node.slots_serving, "slot")}`]),
  ].flat();
  return [
    status.paused && notice("warn", "Automatic balancing is paused."),
    items.length ? h("ul", items.map((item) => h("li", item))) : h("p.muted", "Nothing is moving."),
  ];
}
