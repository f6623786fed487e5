// The firing alerts: what happened, and what to do. Those with one cause share a row, so that a flood hides nothing.

import { address, here, recordLink } from "./address.js";
import { h } from "./dom.js";
import { ago, badge, phrase, short, tone, withoutJson } from "./format.js";

/** @import { Alert, Health } from "./api.js" */

/** More would push the providers out of sight, so they are shown on request. */
const MOST = 4;

/** @param {Alert} alert */
const isOfPayment = (alert) => Boolean(alert.transaction || alert.sender);

/** @param {Alert} alert */
function groupOf(alert) {
  if (isOfPayment(alert)) return alert.kind;
  return alert.provider && alert.kind.startsWith("provider_") ? `${alert.chain} ${alert.provider}` : alert.id;
}

/** @param {Alert[]} alerts @param {Health} health */
export function alertCard(alerts, health) {
  if (alerts.length === 0) return null;
  const groups = [...Map.groupBy(alerts, groupOf)];
  const shown = here().alerts ? groups : groups.slice(0, MOST);
  const more = groups.length - shown.length;
  return h(
    "div",
    { class: "card" },
    h("header", {}, h("h2", {}, "Firing alerts")),
    h("ul", { class: "alerts" }, ...shown.map(([key, group]) => row(key, group, health))),
    more > 0 &&
      h("p", { class: "empty" }, h("a", { href: address({ ...here(), alerts: "all" }) }, `Show ${more} more`)),
  );
}

/** Whole hashes would fill a phone's screen, and the link leads to them. @param {string} text */
const brief = (text) => text.replace(/0x[0-9a-f]{40,}/gi, short);

/** @param {string} key @param {Alert[]} group @param {Health} health */
function row(key, group, health) {
  const newest = group.reduce((newest, alert) => (Date.parse(alert.since) > Date.parse(newest.since) ? alert : newest));
  const { severity, summary, action, since } = newest;
  return h(
    "li",
    { class: tone(severity), "data-key": key },
    h("h3", {}, title(newest, health), " ", badge(severity), " ", h("small", {}, ago(since))),
    h("p", {}, brief(withoutJson(summary)), " ", ...links(newest, group.length)),
    h("p", { class: "quiet" }, ...action.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part))),
  );
}

/** A provider's trouble can change before the alert for the new one fires. @param {Alert} alert @param {Health} health */
function title({ title, kind, chain, provider }, health) {
  const providers = health.chains.find(({ name }) => name === chain)?.providers;
  const state = kind.startsWith("provider_") && providers?.find(({ name }) => name === provider)?.state;
  return state ? `${chain}: provider ${provider} is ${phrase(state)}` : brief(title);
}

/** @param {Alert} alert @param {number} count */
function links(alert, count) {
  const { kind, chain, transaction, sender } = alert;
  const list = (/** @type {Record<string, string | undefined>} */ search, /** @type {string} */ text) =>
    h("a", { href: address({ view: "transactions", ...search }) }, text);
  const status = { transaction_dead_letter: "dead_letter", transaction_displaced: "replaced" }[kind];
  return [
    transaction && recordLink(chain, transaction, "Open the transaction"),
    sender && list({ search: sender }, "Open the sender's transactions"),
    " ",
    count > 1 && isOfPayment(alert) && list({ status }, `There are ${count} like this`),
  ];
}
