// Keeps the page current. Figures that could not be refreshed are never shown as live.

import { enableActions } from "./actions.js";
import { address, VIEWS, view } from "./address.js";
import { alertCard } from "./alerts.js";
import { explain, forgetToken, getPromptly, hasToken, inOrder, Refused, setToken } from "./api.js";
import { chainCards } from "./chains.js";
import { byId, h, onAction, show } from "./dom.js";
import { headline, summarise } from "./headline.js";
import { loseContact, refreshRecord } from "./record.js";
import { refreshRequests } from "./requests.js";
import { spendingCard } from "./spending.js";
import { refreshTransactions, setChains } from "./transactions.js";

/** @import { Alert, Bill, Health, History } from "./api.js" */
/** @typedef {[Health, History, {alerts: Alert[]}, Bill, {may_change: boolean}]} Board */

const REFRESH_MS = 2000;
const BOARD = ["health/providers", "health/history", "alerts", "spending", "session"];

const board = byId("board", HTMLElement);
const views = byId("views", HTMLElement);
const signIn = byId("sign-in", HTMLFormElement);
const token = byId("token", HTMLInputElement);

/** @type {Date | undefined} */
let lastHeard;

function showView() {
  const link = (/** @type {string} */ name) =>
    h("a", { href: address({ view: name }), "aria-current": name === view() ? "page" : null }, name);
  show(views, ...VIEWS.map(link));
  for (const section of board.querySelectorAll("[data-view]")) {
    section.toggleAttribute("hidden", section.getAttribute("data-view") !== view());
  }
}

/** @param {Board} board */
function showBoard([health, history, { alerts }, bill, session]) {
  lastHeard = new Date();
  signIn.hidden = true;
  board.hidden = false;
  views.hidden = false;
  board.classList.remove("stale");
  document.body.classList.toggle("read-only", !session.may_change);
  summarise(health, alerts);
  const about = [health.version, !session.may_change && "read-only", `updated ${lastHeard.toLocaleTimeString()}`];
  const signOut = hasToken() && h("button", { type: "button", "data-action": "sign-out" }, "Sign out");
  show(byId("about", HTMLElement), about.filter(Boolean).join(" · "), signOut);
  show(byId("alerts", HTMLElement), alertCard(alerts, health));
  show(byId("chains", HTMLElement), ...chainCards(health.chains, history));
  show(byId("spending", HTMLElement), ...spendingCard(bill));
  setChains(health.chains.map((chain) => chain.name));
}

/** @param {unknown} error */
function showFailure(error) {
  if (error instanceof Refused && error.status === 401) {
    askForToken(hasToken() ? "That token was not accepted." : "The value of access.admin_token or admin_read_token.");
    return;
  }
  board.classList.add("stale");
  const since = lastHeard && !board.hidden ? ` The figures below are from ${lastHeard.toLocaleTimeString()}.` : "";
  headline("bad", "No contact with the gateway", `${explain(error)}${since} Trying again.`);
  loseContact(error);
}

/** @param {string} hint */
function askForToken(hint) {
  forgetToken();
  document.title = "Sign in · Backstop";
  for (const id of ["headline", "about"]) show(byId(id, HTMLElement));
  byId("token-hint", HTMLElement).textContent = hint;
  board.hidden = true;
  views.hidden = true;
  signIn.hidden = false;
  byId("record", HTMLDialogElement).close();
  token.focus();
}

const refreshBoard = inOrder(
  () =>
    Promise.all(BOARD.map(getPromptly)).then(
      (board) => () => showBoard(/** @type {Board} */ (board)),
      (error) => () => showFailure(error),
    ),
  (render) => render(),
);

function refreshView() {
  const lists = { transactions: refreshTransactions, requests: refreshRequests };
  return Promise.all([Object.entries(lists).find(([name]) => name === view())?.[1](), refreshRecord()]);
}

let askingStore = false;

/** Health does not wait for the store, which may be the thing that is slow. */
async function refresh() {
  await refreshBoard();
  if (board.hidden || board.classList.contains("stale") || askingStore) return;
  askingStore = true;
  refreshView().finally(() => {
    askingStore = false;
  });
}

/** With the form up and no token to try, there is nothing to ask. */
const hasReasonToAsk = () => signIn.hidden || hasToken();

async function poll() {
  try {
    if (hasReasonToAsk()) await refresh();
  } finally {
    setTimeout(poll, REFRESH_MS);
  }
}

signIn.addEventListener("submit", (event) => {
  event.preventDefault();
  // A header cannot carry other characters, and no token has them.
  setToken(token.value.trim().replace(/[^!-~]/g, "?"));
  token.value = "";
  refresh();
});
onAction("sign-out", () => {
  forgetToken();
  location.reload();
});
addEventListener("hashchange", () => {
  showView();
  if (board.hidden) return;
  refreshView();
  refreshBoard();
});
document.addEventListener("visibilitychange", () => !document.hidden && hasReasonToAsk() && refresh());
enableActions(refresh);
showView();
poll();
