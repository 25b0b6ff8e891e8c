// The parts that every page has: a feed's answer or why there is none, and links to further pages.

import { card, empty, h, notice } from "./dom.js";
import { sentence, time } from "./format.js";

export const loading = () => h("p.loading", "Loading…");
export const locked = (needs) => h("p.locked", `This needs ${needs}.`);

/** A page that has only this to show. */
export const blocked = (reason) => h("div.narrow", card("obstacle", null, reason));

export function answer(feed, view) {
  const { data, error } = feed;
  if (error?.reason === "NOT_STARTED") return empty("No round is running.");
  if (!data) return error ? failure(feed) : loading();
  // That the router is gone is said once, at the top.
  const why = error?.status ? `: ${error.message}` : ".";
  const age = error && h("p.age.warn", `As of ${time(feed.readAt)}${why}`);
  return [h(error ? "div.view.stale" : "div.view", view(data)), age];
}

/** In the page's words, and not those of the request's fields. */
export function failure({ error, refused }) {
  const words = sentence(error.message
    .replace(/^(?:ladder\.)?(\w+): (?=is |must |has |belongs )/, "the $1 ")
    .replace(/^[\w.]+: |^no token was given, and /, ""));
  return refused ? h("p.locked", words) : notice("bad", words);
}

export function inexact(reply) {
  if (reply.exact) return null;
  return notice("warn", reply.age_s === undefined
    ? "Not exact: some ranks are estimated, or part of the ladder is out of reach."
    : `Not exact: below the live top, this is the order of ${Math.round(reply.age_s)} s ago.`);
}

/** Takes each label's address, or nothing if it leads nowhere. Such a link stays, so that it keeps the focus. */
export function pager(links) {
  if (!Object.values(links).some(Boolean)) return null;
  return h("nav.pager", { "aria-label": "More" }, Object.entries(links).map(([label, href]) =>
    h("a.button", { href: href || location.hash, "aria-disabled": !href, "data-key": label }, label)));
}
