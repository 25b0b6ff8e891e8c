// The histogram of a ladder's scores, with its bands drawn over it.

import { h } from "./dom.js";
import { compact, counted, score, whole } from "./format.js";

const HEIGHT = 250;
const PLOT = { top: 34, bottom: HEIGHT - 24, left: 42 };
const RIBBON_HEIGHT = 22;
const LETTER_WIDTH = 7.5;

/** `colourOf` gives a node's class. `rank`, if given, is marked. */
export function chart({ histogram, bands, descending, rank, width, colourOf }) {
  const bins = binsOf(histogram, width);
  const step = gridStep(Math.max(...histogram.counts));
  const lines = Math.ceil(Math.max(...histogram.counts) / step);
  const y = (count) => PLOT.bottom - ((PLOT.bottom - PLOT.top) * count) / (lines * step);
  const x = (ahead) => position(bins, descending ? histogram.total - ahead : ahead);
  const spans = spansOf(bands, histogram.total, x, width, descending);
  const painted = spans.length ? spans : [{ left: 0, right: width }];
  const drawing = h("svg.chart", { viewBox: `0 0 ${width} ${HEIGHT}`, role: "img", "aria-label": "Players by score" },
    h("g", spans.map((span) => ribbon(span, colourOf))),
    h("g.axis", Array.from({ length: lines + 1 }, (_, line) => [
      h("line", { x1: PLOT.left, x2: width, y1: y(line * step), y2: y(line * step) }),
      h("text", { x: PLOT.left - 6, y: y(line * step) + 4, "text-anchor": "end" }, compact(line * step)),
    ])),
    h("g", bins.map((bin) => bar(bin, Math.min(y(bin.count), PLOT.bottom - 1), painted, colourOf))),
    h("g.axis", ticks(bins, width)),
    rank && marker(`#${whole(rank)}`, x(rank - 0.5), width),
  );
  const open = bins.some((bin) => !(bin.from && bin.to));
  return [drawing, h("p.footnote", "Players by score.", open && " A pale bar at an end holds all scores beyond it.")];
}

/** From the lowest score up. The open bin at each end is drawn only if it has players. */
function binsOf({ edges, labels, counts }, width) {
  const bins = counts
    .map((count, index) => ({
      count, from: labels[index - 1], to: labels[index], ends: [edges[index - 1], edges[index]],
    }))
    .filter((bin) => bin.count || (bin.from && bin.to));
  const each = (width - PLOT.left) / bins.length;
  return bins.map((bin, index) => ({ ...bin, left: PLOT.left + index * each, width: each }));
}

/** Where this many players lie to the left. Going by rank and not by score also places a cut among equal scores. */
function position(bins, players) {
  for (const bin of bins) {
    if (bin.count && players <= bin.count) return bin.left + (bin.width * Math.max(players, 0)) / bin.count;
    players -= bin.count;
  }
  return bins.at(-1).left + bins.at(-1).width;
}

/** Bands that gave no count share the players that the others lack. */
function spansOf(bands, total, x, width, descending) {
  const known = bands.filter((band) => band.count);
  const missing = Math.max(total - known.reduce((sum, band) => sum + Number(band.count), 0), 0);
  let ahead = 0;
  let start = descending ? width : PLOT.left;
  return bands.map((band, index) => {
    ahead += band.count ? Number(band.count) : missing / (bands.length - known.length);
    const end = index < bands.length - 1 ? x(ahead) : descending ? PLOT.left : width;
    const span = { band, left: Math.min(start, end), right: Math.max(start, end) };
    start = end;
    return span;
  });
}

function ribbon({ band, left, right }, colourOf) {
  const width = Math.max(right - left - 1, 1);
  const name = band.moving_to ? `${band.node} → ${band.moving_to}` : band.node;
  const full = `${name} · ${band.count ? compact(band.count) : "unknown"}`;
  const label = [full, name, band.node].find((text) => text.length * LETTER_WIDTH <= width);
  return h(`g.band.${colourOf(band.node)}.${band.moving_to || !band.count ? "unsettled" : ""}`,
    h("title", full),
    h("rect.wash", { x: left, y: 0, width, height: PLOT.bottom }),
    h("rect.ribbon", { x: left, y: 0, width, height: RIBBON_HEIGHT, rx: 4 }),
    label && h("text", { x: left + width / 2, y: 15, "text-anchor": "middle" }, label),
  );
}

/** In as many pieces as it has bands. */
function bar(bin, top, spans, colourOf) {
  const gap = Math.min(bin.width / 10, 6);
  const range = [bin.from && `from ${score(bin.from)}`, bin.to && `under ${score(bin.to)}`].filter(Boolean).join(", ");
  const pieces = spans.map(({ band, left, right }) => {
    const x = Math.max(left, bin.left + gap);
    const width = Math.min(right, bin.left + bin.width - gap) - x;
    const colour = band ? colourOf(band.node) : "";
    return bin.count && width > 0 && h(`rect.bar.${colour}`, { x, width, y: top, height: PLOT.bottom - top });
  });
  return h(`g.bin.${bin.from && bin.to ? "" : "open"}`,
    h("title", `${counted(bin.count, "player")} ${range}`),
    h("rect.target", { x: bin.left, width: bin.width, y: PLOT.top, height: PLOT.bottom - PLOT.top }),
    pieces,
  );
}

function ticks(bins, width) {
  const edged = bins.filter((bin) => bin.from);
  const room = Math.max(...edged.map((bin) => score(bin.from).length)) * LETTER_WIDTH;
  const every = roundUp((room + 16) / bins[0].width);
  // Counted from zero, so that the labels are round.
  const [from, to] = edged[0].ends.map((edge) => BigInt(edge.replace(".", "")));
  const offset = Number((from / (to - from)) % BigInt(every));
  const labelled = edged
    .filter((bin, index) => (index + offset) % every === 0)
    .filter((bin) => bin.left >= room / 2 && bin.left <= width - room / 2);
  return (labelled.length ? labelled : [edged[edged.length >> 1]]).map((bin) => [
    h("line", { x1: bin.left, x2: bin.left, y1: PLOT.bottom, y2: PLOT.bottom + 5 }),
    h("text", { x: bin.left, y: HEIGHT - 6, "text-anchor": "middle" }, score(bin.from)),
  ]);
}

function marker(label, x, width) {
  const flipped = x > width - 100;
  return h("g.marker",
    h("line", { x1: x, x2: x, y1: RIBBON_HEIGHT + 2, y2: PLOT.bottom }),
    h("text", { x: flipped ? x - 5 : x + 5, y: PLOT.top + 14, "text-anchor": flipped ? "end" : "start" }, label),
  );
}

const gridStep = (most) => roundUp(most / 5);

/** To 1, 2, 5, 10, 20 and so on. */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return [1, 2, 5, 10].map((digit) => digit * power).find((round) => round >= value);
}
