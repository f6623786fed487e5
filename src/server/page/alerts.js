// The firing alerts: what happened, and what to do.

import { h } from "./dom.js";
import { ago, badge, recordLink, tone } from "./format.js";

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

/** @param {Alert} alert */
function row({ id, severity, title, summary, action, since, chain, transaction }) {
  return h(
    "li",
    { class: tone(severity), "data-key": id },
    h("h3", {}, title, " ", badge(severity), " ", h("small", {}, ago(since))),
    h("p", {}, summary, " ", transaction && recordLink(chain, transaction, "Open the transaction")),
    h("p", { class: "quiet" }, action),
  );
}
