// The firing alerts: what happened, and what to do.

import { h } from "./dom.js";
import { ago, badge, recordLink, short, tone } from "./format.js";

/** @import { Alert } from "./api.js" */

/** A flood of dead letters must not push the providers out of sight. The most severe come first. */
const MOST = 8;

/** @param {Alert[]} alerts */
export function alertCard(alerts) {
  if (alerts.length === 0) return null;
  const more = alerts.length - MOST;
  return h(
    "div",
    { class: "card" },
    h("header", {}, h("h2", {}, "Firing alerts")),
    h("ul", { class: "alerts" }, ...alerts.slice(0, MOST).map(row)),
    more > 0 && h("p", { class: "empty" }, `And ${more} more. `, h("code", {}, "backstop status"), " lists them all."),
  );
}

/** Whole hashes would fill a phone's screen, and the link leads to them. @param {string} text */
const brief = (text) => text.replace(/0x[0-9a-f]{40,}/gi, short);

/** @param {Alert} alert */
function row({ id, severity, title, summary, action, since, chain, transaction }) {
  return h(
    "li",
    { class: tone(severity), "data-key": id },
    h("h3", {}, brief(title), " ", badge(severity), " ", h("small", {}, ago(since))),
    h("p", {}, brief(summary), " ", transaction && recordLink(chain, transaction, "Open the transaction")),
    h("p", { class: "quiet" }, ...action.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part))),
  );
}
