// Signing in and out, and what the token may do.

import { token } from "./api.js";
import { $, badge, h, notice, on, show } from "./dom.js";
import { redraw, startOver, watch } from "./feed.js";
import { sentence } from "./format.js";
import { exact } from "./text.js";

// A token is often copied with its header's words, in quotes, or broken over lines.
const WRAPPING = /^[\s"'`]*(authorization\s*:)?[\s"'`]*bearer\s|[\s"'`]/gi;

let asksForToken = false;
let refusal = "";

export const sessionFeed = () => watch("session", 30_000);
export const session = () => sessionFeed().data;
/** "ladders", "support", "hide" or "cluster". */
export const may = (ability) => session().may.includes(ability);
export const mayChange = (ability) => may(ability) && session().auth && session().on_api_port;
export const mayLookUp = (player) => may("ladders") || player === ownPlayer();
export const ownPlayer = () => (session().scope === "player" ? session().subject : undefined);
export const isVisitor = () => session().scope === "public";
export const refusalNotice = () => refusal && notice("warn", refusal);

/** Says why there are no buttons, to those who could have them elsewhere. */
export function readOnlyNote() {
  if (!may("support") || mayChange("support")) return null;
  const needs = session().auth ? "" : "turn auth on and ";
  return h("p.footnote.read-only", `This console only reads. To approve, reject, hide or void, ${needs}`,
    "open it on the API port, which is 7420 by default.");
}

/** `isLocked` says that the page has nothing to show without a token. */
export function drawAccount(isLocked) {
  const { subject, scope, auth } = session() ?? {};
  $("sign-in").hidden = !(auth && isVisitor() && (isLocked || asksForToken));
  show($("account"), auth && (isVisitor()
    ? $("sign-in").hidden && h("button", { id: "ask-token" }, "Sign in")
    : [exact(subject), badge("plain", scope), h("button", { id: "sign-out" }, "Sign out")]));
}

function use(text, why = "") {
  token.set(text);
  [refusal, $("token").value] = [why, ""];
  dispatchEvent(new Event("tokenchange"));
  startOver();
}

addEventListener("tokenrefused", ({ detail }) => use("", `${sentence(detail)} You are signed out.`));
on("click", "#ask-token", () => {
  asksForToken = true;
  redraw();
  $("token").focus();
});
on("click", "#sign-out", () => {
  asksForToken = false;
  use("");
});
on("submit", "#sign-in", () => {
  const text = $("token").value.replace(WRAPPING, "");
  if (/^[\w.-]{1,8000}$/.test(text)) use(text);
  else use("", "That is not a token. Paste all that the command printed.");
});
