// The list of transactions: a page at a time, newest first, narrowed by the search in the address.

import { go, here, recordLink } from "./address.js";
import { explain, get, inOrder, Refused } from "./api.js";
import { byId, h, onAction, show } from "./dom.js";
import { ago, badge, number, short } from "./format.js";

/** @import { Transaction } from "./api.js" */
/** @typedef {{transactions: Transaction[], next: string | null, note?: string}} Page */

const PAGE_SIZE = "20";
const COLUMNS = ["Hash", "Status", "Chain", "Sender", "Nonce", "Block", "Received"];

const query = byId("query", HTMLInputElement);
const status = byId("status", HTMLSelectElement);
const chain = byId("chain", HTMLSelectElement);

/** The search that the form was last filled from, so that a refresh leaves half-typed text alone. */
let filled = "";
/** The cursor of each page after the first, up to the one shown. @type {string[]} */
let cursors = [];

function currentSearch() {
  const search = { text: here().search ?? "", status: here().status ?? "", chain: here().on ?? "" };
  if (JSON.stringify(search) !== filled) {
    filled = JSON.stringify(search);
    [query.value, status.value, chain.value, cursors] = [search.text, search.status, search.chain, []];
  }
  return search;
}

/** @param {string[]} names */
export function setChains(names) {
  chain.hidden = names.length < 2;
  const options = names.map((name) => h("option", { value: name, "data-key": name }, name));
  show(chain, h("option", { value: "" }, "Any chain"), ...options);
}

/** @returns {Promise<Page>} */
async function load() {
  const search = currentSearch();
  const digits = search.text.replace(/^0x/i, "").toLowerCase();
  /** @returns {Promise<Page>} */
  const list = (/** @type {Record<string, string>} */ filter) =>
    get("transactions", {
      ...filter,
      status: search.status,
      chain: search.chain,
      limit: PAGE_SIZE,
      after: cursors.at(-1),
    });
  if (/^[0-9a-f]{40}$/.test(digits)) return list({ from: `0x${digits}` });
  const found = /^[0-9a-f]{64}$/.test(digits) ? await findHash(`0x${digits}`, search.chain) : null;
  if (found) return { transactions: [found], next: null };
  const page = await list({ idempotency_key: search.text });
  const isCutShort = /^0x[0-9a-f]{1,63}$/i.test(search.text);
  return { ...page, note: isCutShort ? "Enter a whole hash (64 hex digits) or a sender's address (40)." : undefined };
}

/**
 * Looks on every chain, also one that has left the config. `chain` counts only if several have the hash.
 * @param {string} hash @param {string} chain
 * @returns {Promise<Transaction | null>}
 */
function findHash(hash, chain) {
  return get(`transactions/${hash}`).catch((error) => {
    if (error instanceof Refused && error.status === 404) return null;
    if (error instanceof Refused && error.status === 409 && chain) return get(`transactions/${hash}`, { chain });
    throw error;
  });
}

/** @param {string} note @returns {Page} */
const only = (note) => ({ transactions: [], next: null, note });

export const refreshTransactions = inOrder(
  () => load().catch((error) => only(explain(error))),
  ({ transactions, next, note }) => {
    const narrowed = cursors.length > 0 || Object.values(currentSearch()).some(Boolean);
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
function row({ hash, status, reverted, diagnosis, chain, from, nonce, block_number, created_at }) {
  return h(
    "tr",
    { "data-key": `${chain} ${hash}` },
    h("td", { class: "hex" }, recordLink(chain, hash, short(hash))),
    h("td", { class: "status" }, badge(status), reverted && badge("reverted"), diagnosis && badge("stuck")),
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
  go({ search: query.value.trim(), status: status.value, on: chain.value });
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
