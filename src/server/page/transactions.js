// The list of transactions: a page at a time, newest first, narrowed by the search form.

import { explain, get, inOrder, Refused } from "./api.js";
import { byId, h, onAction, show } from "./dom.js";
import { ago, badge, number, recordLink, short } from "./format.js";

/** @import { Transaction } from "./api.js" */
/** @typedef {{transactions: Transaction[], next: string | null, note?: string}} Page */

const PAGE_SIZE = "20";
const COLUMNS = ["Hash", "Status", "Chain", "Sender", "Nonce", "Block", "Received"];

const query = byId("query", HTMLInputElement);
const status = byId("status", HTMLSelectElement);
const chain = byId("chain", HTMLSelectElement);

/** The search as last submitted, so that a refresh does not act on half-typed text. */
let search = { text: "", status: "", chain: "" };
/** The cursor of each page after the first, up to the one shown. @type {string[]} */
let cursors = [];
/** @type {string[]} */
let chains = [];

/** @param {string[]} names */
export function setChains(names) {
  chains = names;
  chain.hidden = names.length < 2;
  const options = names.map((name) => h("option", { value: name, "data-key": name }, name));
  show(chain, h("option", { value: "" }, "Any chain"), ...options);
}

/** @returns {Promise<Page>} */
async function load() {
  const digits = search.text.replace(/^0x/i, "").toLowerCase();
  if (/^[0-9a-f]{64}$/.test(digits)) return findHash(`0x${digits}`);
  if (search.text && !/^[0-9a-f]{40}$/.test(digits)) {
    return only("Enter a whole hash (64 hex digits) or a sender's address (40).");
  }
  const filters = { from: digits && `0x${digits}`, status: search.status, chain: search.chain };
  return get("transactions", { ...filters, limit: PAGE_SIZE, after: cursors.at(-1) });
}

/** A hash is looked for on every chain, whatever the other filters say. @param {string} hash */
async function findHash(hash) {
  const absent = (/** @type {unknown} */ error) => {
    if (error instanceof Refused && error.status === 404) return [];
    throw error;
  };
  const found = await Promise.all(chains.map((chain) => get(`transactions/${hash}`, { chain }).catch(absent)));
  return { transactions: found.flat(), next: null };
}

/** @param {string} note @returns {Page} */
const only = (note) => ({ transactions: [], next: null, note });

export const refreshTransactions = inOrder(
  () => load().catch((error) => only(explain(error))),
  ({ transactions, next, note }) => {
    const narrowed = cursors.length > 0 || Object.values(search).some(Boolean);
    const nothing = narrowed ? "No transaction matches." : "No transaction has been sent through this gateway yet.";
    show(
      byId("transactions", HTMLElement),
      transactions.length > 0 ? table(transactions) : h("p", { class: "empty", role: "status" }, note ?? nothing),
      (next || cursors.length > 0) &&
        h("nav", { class: "buttons", "aria-label": "Pages" }, turn("Newer", cursors.at(-1)), turn("Older", next)),
    );
  },
);

/** Marked as disabled rather than made so, which would drop the focus. @param {string} label @param {string | null} [cursor] */
function turn(label, cursor) {
  const data = { "data-action": label.toLowerCase(), "data-cursor": cursor };
  return h("button", { type: "button", "aria-disabled": String(!cursor), ...data }, label);
}

/** @param {Transaction[]} transactions */
function table(transactions) {
  const heads = h("tr", {}, ...COLUMNS.map((name) => h("th", { scope: "col" }, name)));
  return h("table", {}, h("thead", {}, heads), h("tbody", {}, ...transactions.map(row)));
}

/** @param {Transaction} transaction */
function row({ hash, status, reverted, chain, from, nonce, block_number, created_at }) {
  return h(
    "tr",
    { "data-key": `${chain} ${hash}` },
    h("td", { class: "hex" }, recordLink(chain, hash, short(hash))),
    h("td", { class: "status" }, badge(status), reverted && badge("reverted")),
    h("td", {}, chain),
    h("td", { class: "hex wide", title: from }, from ? short(from) : "–"),
    h("td", { class: "nonce" }, String(nonce ?? "–")),
    h("td", { class: "wide" }, number(block_number)),
    h("td", {}, ago(created_at)),
  );
}

/** @param {Event} event */
function submit(event) {
  event.preventDefault();
  search = { text: query.value.trim(), status: status.value, chain: chain.value };
  cursors = [];
  refreshTransactions();
}

byId("search", HTMLFormElement).addEventListener("submit", submit);
status.addEventListener("change", submit);
chain.addEventListener("change", submit);
query.addEventListener("input", (event) => query.value === "" && submit(event));

onAction("older", ({ cursor }) => {
  if (cursor && cursor !== cursors.at(-1)) cursors.push(cursor);
  refreshTransactions();
});
onAction("newer", () => {
  cursors.pop();
  refreshTransactions();
});
