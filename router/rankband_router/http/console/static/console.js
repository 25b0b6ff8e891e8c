// Ties the page together. The address says what is in view, feeds read it, and `draw` shows what they have.

import { here, ladderOf, mended, mistake, to } from "./address.js";
import { boards, drawChoice } from "./choice.js";
import { alerts, health } from "./cluster.js";
import { $, h, link, notice, on, show } from "./dom.js";
import { drawWith, isSilent, redraw } from "./feed.js";
import { overview, statusFeed } from "./overview.js";
import { answer } from "./panel.js";
import { playerPage } from "./player.js";
import { quarantine } from "./quarantine.js";
import { ranking } from "./ranking.js";
import { drawAccount, isVisitor, may, refusalNotice, session, sessionFeed } from "./session.js";

const PAGES = {
  "": { title: "Overview", draw: overview, chooses: "ladder", isOffered: () => true },
  ranking: { title: "Ranking", draw: ranking, chooses: "ladder", isOffered: () => true },
  player: { title: "Player", draw: playerPage, isOffered: () => !isVisitor() },
  quarantine: { title: "Quarantine", draw: quarantine, chooses: "board", isOffered: () => may("support") },
};

// The tabs lead back to it from the pages that have no ladder.
let lastLadder = {};

function draw() {
  const { view = "" } = here();
  const wrong = mistake();
  const page = session() && !wrong ? PAGES[view] : null;
  if (page?.chooses === "ladder") {
    const [board] = here().board ? [] : boards().names;
    if (board) history.replaceState(null, "", to({ ...here(), board }));
    lastLadder = ladderOf(here());
  }
  drawChoice(page?.isOffered() && page.chooses);
  if (page) show($("page"), h("div", { "data-key": view }, page.draw()));
  else if (wrong) show($("page"), notice("warn", wrong, " ", link(mended(), "Go on without it"), "."));
  else show($("page"), answer(sessionFeed(), () => null));
  drawHeader(view);
  document.title = [here().player, here().board, view && PAGES[view].title, "Rankband"].filter(Boolean).join(" · ");
}

function drawHeader(shown) {
  const status = session() && statusFeed();
  const player = session() && may("ladders") && here().player;
  const kept = { "": { ...lastLadder, player }, ranking: lastLadder, player: { player } };
  show($("tabs"), session() && Object.entries(PAGES).map(([view, { title, isOffered }]) => isOffered()
    && h("a", { href: to({ view, ...kept[view] }), "aria-current": view === shown && "page" }, title)));
  show($("health"), status && health(status));
  show($("alerts"),
    refusalNotice(),
    isSilent() && (!status?.data || status.error) && notice("bad", "The router does not answer. Trying again…"),
    status?.data && !status.error && alerts(status.data));
  drawAccount(Boolean($("obstacle")?.querySelector(".locked")));
}

addEventListener("submit", (event) => event.preventDefault());
addEventListener("resize", redraw);
addEventListener("hashchange", ({ oldURL }) => {
  const before = new URLSearchParams(new URL(oldURL).hash.slice(1)).get("view") ?? undefined;
  const hadFocus = $("page").contains(document.activeElement);
  redraw();
  if (before !== here().view) scrollTo(0, 0);
  // A link that was followed may be gone, and the keyboard would then start again from the header.
  if (hadFocus && document.activeElement === document.body) $("page").focus({ preventScroll: true });
});
on("click", ".pager a", (button) => button.ariaDisabled !== "true" && button.closest(".card").scrollIntoView());
drawWith(draw);
