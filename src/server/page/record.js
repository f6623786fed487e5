// One transaction and its history. The address says which one is open, so a link to it can be shared.

import { address, here, recordLink, view } from "./address.js";
import { explain, get, inOrder, Refused } from "./api.js";
import { byId, h, show } from "./dom.js";
import { badge, dated, inUnit, number, withoutJson, words } from "./format.js";

/** @import { Entry, Transaction } from "./api.js" */
/** @import { Child } from "./dom.js" */

/** The gateway keeps this many of a long history's first entries, and drops from those after them. */
const FIRST_ENTRIES = 16;
const [GWEI, COIN] = [9, 18];

const dialog = byId("record", HTMLDialogElement);
const body = byId("record-body", HTMLElement);
const contact = byId("record-contact", HTMLElement);

/** The transaction that is in the dialog, and when it was read. @type {{tx: string, at: Date} | undefined} */
let shown;

/** Marks what the dialog shows as out of date. @param {unknown} error */
export function loseContact(error) {
  if (!shown) return;
  const since = `This is how it stood at ${shown.at.toLocaleTimeString()}, and it may have changed.`;
  body.classList.add("stale");
  show(contact, h("p", { class: "headline bad" }, h("b", {}, "Contact lost."), `${explain(error)} ${since}`));
}

/** @returns {Promise<{tx?: string | null, transaction?: Transaction, error?: unknown}>} */
async function load() {
  const { tx, chain } = here();
  if (!tx) return { tx };
  return get(`transactions/${encodeURIComponent(tx)}`, { chain }).then(
    (transaction) => ({ tx, transaction }),
    (error) => ({ tx, error }),
  );
}

export const refreshRecord = inOrder(load, ({ tx, transaction, error }) => {
  if (tx !== here().tx) return;
  if (!tx) return dialog.close();
  const isGone = error instanceof Refused && error.status === 404;
  if (!transaction && !isGone && shown?.tx === tx) return loseContact(error);
  shown = transaction && { tx, at: new Date() };
  body.classList.remove("stale");
  show(contact);
  show(body, ...(transaction ? describe(transaction) : [h("p", { class: "empty" }, explain(error))]));
  if (!dialog.open) dialog.showModal();
});

/** @param {string | null} hex */
const gwei = (hex) => hex && `${inUnit(hex, GWEI)} gwei`;

/** @param {Record<string, string>} fees */
const replacement = (fees) =>
  Object.entries(fees).map(([name, hex]) => h("p", {}, h("code", {}, name), ` ${BigInt(hex)} (${gwei(hex)})`));

/** @param {Transaction} transaction */
function describe(transaction) {
  const { hash, chain, status, replaced_by, block_number, diagnosis, ladder } = transaction;
  /** @type {[string, ...Child[]][]} */
  const facts = [
    ["Hash", h("code", {}, hash)],
    ["Status", badge(status), transaction.reverted && badge("reverted"), transaction.private && badge("private")],
    ["Stuck", diagnosis && h("b", {}, words(diagnosis.cause)), `: ${diagnosis?.explanation}`],
    ["Replace with", ...replacement(diagnosis?.replace_with ?? {})],
    ["Problem", transaction.problem && withoutJson(transaction.problem)],
    ["Refusal", transaction.error?.message && String(transaction.error.message)],
    ["Chain", chain],
    ["Sender", transaction.from && h("code", {}, transaction.from)],
    ["Nonce", transaction.nonce?.toString()],
    ["Recipient", transaction.to && h("code", {}, transaction.to)],
    ["Value", transaction.value && `${inUnit(transaction.value, COIN)} (${BigInt(transaction.value)} wei)`],
    ["Gas limit", transaction.gas && number(Number(transaction.gas))],
    ["Fee cap", gwei(transaction.max_fee_per_gas)],
    ["Tip", gwei(transaction.max_priority_fee_per_gas)],
    ["Client", transaction.client],
    ["Key", transaction.idempotency_key && h("code", {}, transaction.idempotency_key)],
    ["Ladder from", ladder && h("code", {}, recordLink(chain, ladder, ladder))],
    ["Block", block_number !== null && number(block_number)],
    ["Replaced by", replaced_by && h("code", {}, recordLink(chain, replaced_by, replaced_by))],
    ["Last held by", transaction.provider],
    ["Resends", String(transaction.resends)],
    ["Received", new Date(transaction.created_at).toLocaleString()],
  ];
  const fact = (/** @type {[string, ...Child[]]} */ [name, ...value]) =>
    value[0] && h("div", { "data-key": name }, h("dt", {}, name), h("dd", {}, ...value));
  const button = (/** @type {string} */ label, /** @type {string | null} */ style) => {
    const data = { "data-action": label.toLowerCase(), "data-hash": hash, "data-chain": chain };
    return h("button", { type: "button", class: style, "data-key": `${label} ${chain} ${hash}`, ...data }, label);
  };
  const mayDiscard = ["submitting", "pending", "dead_letter"].includes(status) || transaction.displaced;
  const mayReplay = ["dead_letter", "discarded"].includes(status) || (status === "pending" && transaction.private);
  const entries = transaction.history.map(entry);
  if (transaction.history_omitted > 0) {
    entries.splice(FIRST_ENTRIES, 0, h("li", { class: "quiet" }, `${transaction.history_omitted} entries left out`));
  }
  return [
    h("dl", {}, ...facts.map(fact)),
    (mayDiscard || mayReplay) &&
      h(
        "div",
        { class: "buttons change" },
        mayDiscard && button("Discard", null),
        mayReplay && button("Replay", "primary"),
      ),
    h("h3", {}, "History"),
    h("ol", { class: "history" }, ...entries),
  ];
}

/** @param {Entry} entry */
function entry({ at, event, provider, what, detail }) {
  /** @type {Record<string, string>} */
  const leads = { send: `Sent to ${provider}: `, reply: `Reply from ${provider}: `, lookup: `Asked ${provider}: ` };
  return h(
    "li",
    {},
    dated(at),
    h(
      "p",
      {},
      leads[event],
      event === "status" ? badge(what) : words(what),
      detail ? ": " : "",
      detail && h("samp", {}, withoutJson(detail)),
    ),
  );
}

dialog.addEventListener("close", () => {
  shown = undefined;
  // A sign-in closes it too, and it opens again after that.
  if (byId("board", HTMLElement).hidden) return;
  history.replaceState(null, "", address({ ...here(), view: view(), tx: null, chain: null }));
});
