// One transaction and its history. The address says which one is open, so a link to it can be shared.

import { explain, get, inOrder } from "./api.js";
import { byId, h, show } from "./dom.js";
import { badge, number, recordLink, words } from "./format.js";

/** @import { Entry, Transaction } from "./api.js" */
/** @import { Child } from "./dom.js" */

/** The gateway keeps this many of a long history's first entries, and drops from those after them. */
const FIRST_ENTRIES = 16;

const dialog = byId("record", HTMLDialogElement);

/** @returns {Promise<{address: string, content: Child[] | null}>} */
async function load() {
  const address = location.hash;
  const wanted = new URLSearchParams(address.slice(1));
  const hash = wanted.get("tx");
  if (!hash) return { address, content: null };
  const record = get(`transactions/${encodeURIComponent(hash)}`, { chain: wanted.get("chain") });
  return { address, content: await record.then(describe, (error) => [h("p", { class: "empty" }, explain(error))]) };
}

export const refreshRecord = inOrder(load, ({ address, content }) => {
  if (address !== location.hash) return;
  if (!content) return dialog.close();
  show(byId("record-body", HTMLElement), ...content);
  if (!dialog.open) dialog.showModal();
});

/** @param {Transaction} transaction */
function describe(transaction) {
  const { hash, chain, status, replaced_by, block_number } = transaction;
  /** @type {[string, ...Child[]][]} */
  const facts = [
    ["Hash", h("code", {}, hash)],
    ["Status", badge(status), transaction.reverted && badge("reverted"), transaction.private && badge("private")],
    ["Problem", transaction.problem],
    ["Refusal", transaction.error?.message && String(transaction.error.message)],
    ["Chain", chain],
    ["Sender", transaction.from && h("code", {}, transaction.from)],
    ["Nonce", transaction.nonce?.toString()],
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
      h("div", { class: "buttons" }, mayDiscard && button("Discard", null), mayReplay && button("Replay", "primary")),
    h("h3", {}, "History"),
    h("ol", { class: "history" }, ...entries),
  ];
}

/** @param {Entry} entry */
function entry({ at, event, provider, what, detail }) {
  /** @type {Record<string, string>} */
  const leads = { send: `Sent to ${provider}: `, reply: `Reply from ${provider}: `, lookup: `Asked ${provider}: ` };
  const time = new Date(at);
  return h(
    "li",
    {},
    h("time", { datetime: at, title: time.toLocaleString() }, time.toLocaleTimeString([], { hourCycle: "h23" })),
    h("p", {}, leads[event], event === "status" ? badge(what) : words(what), " ", detail && h("samp", {}, detail)),
  );
}

dialog.addEventListener("close", () => history.replaceState(null, "", location.pathname));
addEventListener("hashchange", refreshRecord);
