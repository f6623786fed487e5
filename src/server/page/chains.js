// Each chain's providers, in the order that they are used.

import { errorChart, latencyChart, span } from "./charts.js";
import { h } from "./dom.js";
import { badge, compact, duration, number, plural, tone, words } from "./format.js";

/** @import { Budget, Chain, History, Provider } from "./api.js" */

/** @param {Chain} chain @param {History} history */
export function chainCard(chain, history) {
  const age = chain.head_age_ms === null ? "" : `, ${duration(chain.head_age_ms)} old`;
  const head = chain.head === null ? "no block seen yet" : `block ${number(chain.head)}${age}`;
  return h(
    "section",
    { class: "card", "data-key": chain.name, "aria-label": `Chain ${chain.name}` },
    h(
      "header",
      {},
      h("h2", {}, chain.name, " ", badge(chain.status), chain.halted && badge("halted")),
      h("p", { class: "quiet" }, `chain id ${chain.chain_id ?? "unknown"} · ${head} · charts show ${span(history)}`),
    ),
    h("ol", { class: "providers" }, ...chain.providers.map((provider) => row(chain, provider, history))),
  );
}

/** @param {Chain} chain @param {Provider} provider @param {History} history */
function row(chain, provider, history) {
  const { name, state } = provider;
  const unseen = { chain: chain.name, name, attempts: [], failures: [], latency_ms: [] };
  const series = history.providers.find((series) => series.chain === chain.name && series.name === name) ?? unseen;
  const [action, label] = state === "drained" ? ["restore", "Restore"] : ["drain", "Drain"];
  const button = { "data-action": action, "data-chain": chain.name, "data-provider": name };
  return h(
    "li",
    { class: tone(state), "data-key": name, "aria-label": name },
    h(
      "div",
      { class: "who" },
      h("h3", {}, name, " ", badge(state)),
      h("p", { class: "quiet" }, provider.private ? "private relay" : provider.roles.join(", ")),
    ),
    h("div", { class: "head" }, h("b", {}, number(provider.head)), h("p", { class: "quiet" }, lag(provider))),
    usage(provider),
    latencyChart(series, history),
    errorChart(series, history),
    h("button", { type: "button", "aria-label": `${label} ${name}`, ...button }, label),
    cause(provider),
  );
}

/** @param {Provider} provider */
function lag({ state, head, lag }) {
  if (head === null) return "no block seen";
  // Its lag is from the last poll that it answered.
  if (!["healthy", "slow", "lagging", "inconsistent"].includes(state)) return "last block seen";
  return lag ? `${plural(lag, "block")} behind` : "at the head";
}

/** @param {Provider} provider */
function usage({ usage: { calls, units, budget } }) {
  return h(
    "div",
    { class: "usage" },
    h("b", {}, plural(calls, "call")),
    ...(budget ? spending(budget) : [h("p", { class: "quiet" }, plural(units, "unit"))]),
  );
}

/** @param {Budget} budget */
const spending = ({ used, limit, counts, period }) => [
  h("p", { class: "quiet" }, `${compact(used)} of ${compact(limit)} ${counts}/${period}`),
  h("meter", { value: used, max: limit, high: limit * 0.8, optimum: 0, "aria-label": "Budget used" }),
];

/** @param {Provider} provider */
function cause({ state, breaker, retry_in_ms, last_error }) {
  if (state === "healthy") return null;
  const notes = [
    state === "drained" && "taken out of service by an operator",
    breaker !== "closed" && `breaker ${words(breaker)}`,
    retry_in_ms && `next try in ${duration(Math.max(retry_in_ms, 1000))}`,
  ].filter(Boolean);
  const error = state !== "drained" && last_error;
  if (!error && notes.length === 0) return null;
  return h("p", { class: "cause" }, error && h("samp", {}, error), " ", h("span", {}, notes.join(" · ")));
}
