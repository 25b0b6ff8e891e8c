// The changes that the console can make. Each says what it will do, and asks for a reason and a confirmation.

import { read, url, write } from "./api.js";
import { $, h, notice, on, show } from "./dom.js";
import { effects } from "./effects.js";
import { readAgain } from "./feed.js";
import { counted, sentence } from "./format.js";
import { failure, loading } from "./panel.js";
import { exact } from "./text.js";

const theScore = ({ score, player, board }) => [score ?? "the score", " by ", exact(player), ` on ${board}`];
const thePlayer = ({ player }) => exact(player);
const verdict = ({ board, player, id }) => ({ board, player, id });
// With one id for all its attempts, a repeat cannot undo what somebody else did in between.
const once = ({ player }) => ({ player, eventId: crypto.getRandomValues(new BigUint64Array(2)).join("-") });
const missed = (periods) => periods?.length && ` It left out ${periods.join(", ")}.`;

const ACTIONS = {
  approve: {
    label: "Approve", done: "Approved", tone: "primary", method: "ModerationService/ApproveScore",
    name: theScore, request: verdict,
    consequences: () => h("p", "The score will count, at its original time. A closed period gets a new revision."),
    remark: ({ result }) => (result?.duplicate ? " It had been approved before." : missed(result?.missedPeriods)),
  },
  reject: {
    label: "Reject", done: "Rejected", tone: "danger", method: "ModerationService/RejectScore",
    name: theScore, request: verdict,
    consequences: () => h("p", "The score will never count. This cannot be undone."),
    remark: ({ duplicate }) => duplicate && " It had been rejected before.",
  },
  hide: {
    label: "Hide", done: "Hid", tone: "danger", method: "ModerationService/HidePlayer",
    name: thePlayer, request: once,
    consequences: () => h("p", "The player will leave the open ladders of every board. Their scores are kept."),
    remark: ({ changed, ladders = 0 }) => changed && ` They left ${counted(ladders, "ladder")}.`,
  },
  unhide: {
    label: "Unhide", done: "Brought back", tone: "primary", method: "ModerationService/UnhidePlayer",
    name: thePlayer, request: once,
    consequences: () => h("p", "The player will return with their scores. A closed period gets a new revision."),
    remark: ({ changed, ladders = 0 }) => changed && ` They are in ${counted(ladders, "ladder")} again.`,
  },
  void: {
    label: "Void", done: "Voided", tone: "danger", method: "AuditService/VoidEvent",
    name: theScore, request: ({ board, player, eventId }) => ({ board, player, eventId }),
    consequences: previewVoid,
    remark: ({ repeated, closedPeriods }) => (repeated ? " It had been voided before." : missed(closedPeriods)),
  },
};

let pending = null; // what the open dialog asks about

export function actionButton(action, subject) {
  return h("button", { "data-action": action, "data-subject": JSON.stringify(subject) }, ACTIONS[action].label);
}

async function previewVoid({ board, player, eventId }) {
  const { data, error } = await read(url("void-preview", { board, player, event_id: eventId }));
  if (error) return failure({ error });
  if (data.repeated) return h("p", "This event has been voided already.");
  return [
    h("p", "The player's scores will be as if the event ", exact(eventId), " had never come. This cannot be undone."),
    effects(data.effects, board) || h("p.muted", "No score would change."),
  ];
}

async function ask(button) {
  const [action, subject] = [ACTIONS[button.dataset.action], JSON.parse(button.dataset.subject)];
  // The row may have left its list by the time that the dialog closes.
  const row = button.closest("li");
  const successor = row ? row.nextElementSibling?.querySelector("a, button") : button;
  const asked = (pending = { action, subject, successor, request: action.request(subject), isReady: false });
  show($("question"), `${action.label} `, action.name(subject), "?");
  show($("consequences"), loading());
  show($("failure"));
  show($("outcome"));
  show($("proceed"), action.label);
  $("proceed").className = action.tone;
  $("reason").value = "";
  setReady(asked, false);
  $("confirm").showModal();
  const consequences = await action.consequences(subject);
  if (pending === asked) show($("consequences"), consequences);
  setReady(asked, true);
}

function setReady(asked, isReady) {
  asked.isReady = isReady;
  // A disabled button would lose the focus.
  if (pending === asked) $("proceed").ariaDisabled = !isReady;
}

async function carryOut(asked) {
  const { action, subject, successor, request } = asked;
  setReady(asked, false);
  const { data, error } = await write(action.method, { ...request, reason: $("reason").value.trim() });
  setReady(asked, true);
  readAgain();
  const isOpen = pending === asked && $("confirm").open;
  if (error) {
    const doubt = (error.status === 0 || error.status >= 500) && " It may have taken effect, and is safe to repeat.";
    const words = [sentence(error.message.replace(/^id: /, "")), doubt];
    return isOpen ? show($("failure"), notice("bad", words)) : tell("bad", words);
  }
  const revised = data.revisions?.map((one) => ` ${one.period} of ${one.board} is now at revision ${one.revision}.`);
  tell("good", `${action.done} `, action.name(subject), ".", action.remark(data), revised);
  if (!isOpen) return;
  $("confirm").close();
  // So that a queue can be worked through by keyboard.
  (successor?.isConnected ? successor : $("outcome")).focus();
}

function tell(tone, ...words) {
  show($("outcome"), notice(tone, h("span", words), h("button", { id: "dismiss" }, "Dismiss")));
}

on("click", "[data-action]", ask);
on("click", "#dismiss", dismiss);
on("click", "#cancel", () => $("confirm").close());
on("submit", "#verdict", () => pending.isReady && carryOut(pending));
addEventListener("hashchange", dismiss);
addEventListener("tokenchange", dismiss);

function dismiss() {
  $("confirm").close();
  show($("outcome"));
}
