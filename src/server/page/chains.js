// Each chain's providers, in the order that they are used. Chains in trouble come first.

import { address, here } from "./address.js";
import { errorChart, latencyChart, span } from "./charts.js";
import { h } from "./dom.js";
import { badge, compact, duration, number, plural, tone, withoutJson, words } from "./format.js";

/** @import { Budget, Chain, History, Provider } from "./api.js" */

/** With more chains than this, each that is well takes one line. */
const MOST_UNFOLDED = 2;
/** A head that was seen longer ago is not called current. */
const FRESH_MS = 5000;

/** Zero for a chain that is well. Of degraded ones, that with the fewest healthy providers is the worst.
 * @param {Chain} chain */
function trouble({ status, halted, providers }) {
  if (status === "down") return 3;
  if (halted) return 2;
  return status === "ok" ? 0 : 1 / (1 + providers.filter(({ state }) => state === "healthy").length);
}

/** @param {Chain[]} chains @param {History} history */
export function chainCards(chains, history) {
  const sorted = chains.toSorted((a, b) => trouble(b) - trouble(a));
  const isOpen = (/** @type {Chain} */ chain) =>
    chains.length <= MOST_UNFOLDED || trouble(chain) > 0 || here().open === chain.name;
  const folded = sorted.filter((chain) => !isOpen(chain));
  return [
    ...sorted.filter(isOpen).map((chain) => chainCard(chain, history)),
    folded.length > 0 &&
      h(
        "section",
        { class: "card", "aria-label": "Healthy chains" },
        h("header", {}, h("h2", {}, "Healthy chains")),
        h("ul", { class: "folded" }, ...folded.map(chainLine)),
      ),
  ];
}

/** @param {Chain} chain */
function headOf({ head, head_age_ms }) {
  const age = head_age_ms === null ? "" : `, ${duration(head_age_ms)} old`;
  return head === null ? "no block seen yet" : `block ${number(head)}${age}`;
}

/** @param {Chain} chain */
function chainLine(chain) {
  const serving = chain.providers.filter(({ serving }) => serving).map(({ name }) => name);
  return h(
    "li",
    { "data-key": chain.name },
    h("a", { href: address({ ...here(), open: chain.name }) }, chain.name),
    h("span", { class: "quiet" }, `served by ${serving.join(", ")} · ${headOf(chain)}`),
  );
}

/** @param {Chain} chain @param {History} history */
function chainCard(chain, history) {
  const about = `chain id ${chain.chain_id ?? "unknown"} · ${headOf(chain)} · charts show ${span(history)}`;
  return h(
    "section",
    { class: "card", "data-key": chain.name, "aria-label": `Chain ${chain.name}` },
    h(
      "header",
      {},
      h("h2", {}, chain.name, " ", badge(chain.status), chain.halted && badge("halted")),
      h("p", { class: "quiet" }, about),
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
      h("h3", {}, name, " ", badge(state), provider.serving && badge("serving")),
      h("p", { class: "quiet" }, provider.private ? "private relay" : provider.roles.join(", ")),
    ),
    h("div", { class: "head" }, h("b", {}, number(provider.head)), h("p", { class: "quiet" }, lag(provider))),
    usage(provider),
    latencyChart(series, history),
    errorChart(series, history),
    h("button", { type: "button", class: "change", "aria-label": `${label} ${name}`, ...button }, label),
    cause(chain, provider),
  );
}

/** @param {Provider} provider */
function lag({ state, head, lag, head_seen_ms_ago: age }) {
  if (head === null) return "no block seen";
  // Its lag is from the last poll that it answered.
  if (!["healthy", "slow", "lagging", "inconsistent"].includes(state)) return "last block seen";
  const behind = lag ? `${plural(lag, "block")} behind` : null;
  if (age === null || age < FRESH_MS) return behind ?? "at the head";
  return [behind, `seen ${duration(age)} ago`].filter(Boolean).join(", ");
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

/** @param {Chain} chain @param {Provider} provider */
function cause(chain, { name, state, breaker, retry_in_ms, last_error }) {
  if (state === "healthy") return null;
  const notes = [
    state === "drained" && "taken out of service by an operator",
    breaker !== "closed" && `breaker ${words(breaker)}`,
    retry_in_ms && `next try in ${duration(Math.max(retry_in_ms, 1000))}`,
  ].filter(Boolean);
  const error = state !== "drained" && last_error;
  if (!error && notes.length === 0) return null;
  const data = { "data-action": "retry", "data-chain": chain.name, "data-provider": name };
  const retry = state !== "drained" && h("button", { type: "button", class: "change", ...data }, "Try it now");
  return h(
    "p",
    { class: "cause" },
    error && h("samp", {}, withoutJson(error)),
    " ",
    h("span", {}, notes.join(" · ")),
    retry,
  );
}
