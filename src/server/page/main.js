// Keeps the page current. Figures that could not be refreshed are never shown as live.

import { enableActions } from "./actions.js";
import { alertCard } from "./alerts.js";
import { explain, forgetToken, get, hasToken, inOrder, Refused, setToken } from "./api.js";
import { chainCard } from "./chains.js";
import { byId, h, onAction, show } from "./dom.js";
import { plural, tone, words } from "./format.js";
import { refreshRecord } from "./record.js";
import { spendingCard } from "./spending.js";
import { refreshTransactions, setChains } from "./transactions.js";

/** @import { Alert, Bill, Health, History } from "./api.js" */
/** @typedef {[Health, History, {alerts: Alert[]}, Bill]} Board */

const REFRESH_MS = 2000;

const board = byId("board", HTMLElement);
const signIn = byId("sign-in", HTMLFormElement);
const token = byId("token", HTMLInputElement);

/** @type {Date | undefined} */
let lastHeard;

/** @param {string} colour @param {string} title @param {string} detail */
function headline(colour, title, detail) {
  document.title = `${title} · Backstop`;
  show(
    byId("headline", HTMLElement),
    h("div", { class: `headline ${colour}` }, h("h2", {}, title), h("p", {}, detail)),
  );
}

/** @param {string} state */
const phrase = (state) => ({ wrong_chain: "on the wrong chain", unknown: "not heard from yet" })[state] ?? words(state);

/** @param {Health} health @param {Alert[]} alerts */
function summarise({ status, store, chains }, alerts) {
  const troubles = chains.flatMap(({ name, status, halted, providers }) => {
    if (status === "down") return [`No provider can serve ${name}.`];
    const unwell = providers.filter(({ state }) => state !== "healthy");
    const notes = unwell.map((provider) => `${provider.name} on ${name} is ${phrase(provider.state)}.`);
    return halted ? [`${name} has stopped making blocks.`, ...notes] : notes;
  });
  if (store === "down") troubles.unshift("The store is down, so no new transaction is sent.");
  if (alerts.length > 0) troubles.push(`${plural(alerts.length, "alert")} firing.`);
  const providers = chains.flatMap((chain) => chain.providers).length;
  const detail =
    troubles.join(" ") || `${plural(providers, "provider")} on ${plural(chains.length, "chain")}, no alerts.`;
  if (status === "down") headline("bad", "Down", detail);
  else if (chains.some((chain) => chain.status === "down")) headline("bad", "Partly down", detail);
  else if (store === "down") headline("bad", "Reads only", detail);
  else if (status === "ok" && troubles.length > 0) headline("warn", "Serving, needs a look", detail);
  else headline(tone(status), status === "ok" ? "All healthy" : "Degraded", detail);
}

/** @param {Board} board */
function showBoard([health, history, { alerts }, bill]) {
  lastHeard = new Date();
  signIn.hidden = true;
  board.hidden = false;
  board.classList.remove("stale");
  summarise(health, alerts);
  const signOut = hasToken() && h("button", { type: "button", "data-action": "sign-out" }, "Sign out");
  show(byId("about", HTMLElement), `${health.version} · updated ${lastHeard.toLocaleTimeString()}`, signOut);
  show(byId("alerts", HTMLElement), alertCard(alerts));
  show(byId("chains", HTMLElement), ...health.chains.map((chain) => chainCard(chain, history)));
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
  const since = lastHeard ? ` The figures below are from ${lastHeard.toLocaleTimeString()}.` : "";
  headline("bad", "No contact with the gateway", `${explain(error)}${since} Trying again.`);
}

/** @param {string} hint */
function askForToken(hint) {
  forgetToken();
  document.title = "Sign in · Backstop";
  for (const id of ["headline", "about"]) show(byId(id, HTMLElement));
  byId("token-hint", HTMLElement).textContent = hint;
  byId("record", HTMLDialogElement).close();
  board.hidden = true;
  signIn.hidden = false;
  token.focus();
}

const refreshBoard = inOrder(
  () =>
    Promise.all([get("health/providers"), get("health/history"), get("alerts"), get("spending")]).then(
      (board) => () => showBoard(board),
      (error) => () => showFailure(error),
    ),
  (render) => render(),
);

let askingStore = false;

/** Health does not wait for the store, which may be the thing that is slow. */
async function refresh() {
  await refreshBoard();
  if (board.hidden || board.classList.contains("stale") || askingStore) return;
  askingStore = true;
  Promise.all([refreshTransactions(), refreshRecord()]).finally(() => {
    askingStore = false;
  });
}

async function poll() {
  try {
    if (signIn.hidden) await refresh();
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
document.addEventListener("visibilitychange", () => !document.hidden && signIn.hidden && refresh());
enableActions(refresh);
poll();
