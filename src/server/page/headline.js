// The one line that every view has: how things stand, and the worst of what is wrong.

import { byId, h, show } from "./dom.js";
import { phrase, plural, tone } from "./format.js";

/** @import { Alert, Health } from "./api.js" */

const MOST_TROUBLES = 3;

/** @param {string} colour @param {string} title @param {string} detail */
export function headline(colour, title, detail) {
  document.title = `${title} · Backstop`;
  show(
    byId("headline", HTMLElement),
    h("div", { class: `headline ${colour}` }, h("h2", {}, title), h("p", {}, detail)),
  );
}

/** A critical alert of which the health of the store and the chains says nothing. @param {Alert} alert */
const isUntold = ({ severity, kind }) =>
  severity === "critical" && !["store_down", "chain_down", "chain_halted"].includes(kind);

/** @param {Health} health @param {Alert[]} alerts */
export function summarise({ status, store, chains }, alerts) {
  const down = chains.filter((chain) => chain.status === "down");
  const up = chains.filter((chain) => chain.status !== "down");
  const all = [
    ...(store === "down" ? ["The store is down, so no new transaction is sent."] : []),
    ...down.map(({ name }) => `No provider can serve ${name}.`),
    ...chains.filter(({ halted }) => halted).map(({ name }) => `${name} has stopped making blocks.`),
    ...new Set(alerts.filter(isUntold).map(({ title }) => `${title}.`)),
    ...up.flatMap((chain) =>
      chain.providers
        .filter(({ state }) => state !== "healthy")
        .map(({ name, state }) => `${name} on ${chain.name} is ${phrase(state)}.`),
    ),
  ];
  const troubles = all.slice(0, MOST_TROUBLES);
  if (all.length > MOST_TROUBLES) troubles.push(`And ${all.length - MOST_TROUBLES} more.`);
  if (alerts.length > 0) troubles.push(`${plural(alerts.length, "alert")} firing.`);
  const providers = chains.flatMap((chain) => chain.providers).length;
  const detail =
    troubles.join(" ") || `${plural(providers, "provider")} on ${plural(chains.length, "chain")}, no alerts.`;
  if (status === "down") headline("bad", "Down", detail);
  else if (down.length > 0) headline("bad", "Partly down", detail);
  else if (store === "down") headline("bad", "Reads only", detail);
  else if (alerts.some(({ severity }) => severity === "critical")) headline("bad", "Needs action", detail);
  else if (status === "ok" && troubles.length > 0) headline("warn", "Serving, needs a look", detail);
  else headline(tone(status), status === "ok" ? "All healthy" : "Degraded", detail);
}
