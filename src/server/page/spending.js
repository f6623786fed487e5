// What providers have been asked for, by whom, and how long each budget will last.

import { h } from "./dom.js";
import { compact, duration, number, plural } from "./format.js";

/** @import { Bill, BillLine, OwnedBudget } from "./api.js" */

const MOST_LISTED = 8;

/** @param {Bill} bill */
export function spendingCard({ total, accounts, chains, clients, methods, budgets }) {
  const summary = `${plural(total.units, "unit")} spent and ${compact(total.units_saved)} saved since the gateway started`;
  return [
    h("header", {}, h("h2", {}, "Spending"), h("p", { class: "quiet" }, summary)),
    budgets.length > 0 && h("ul", { class: "budgets", "aria-label": "Budgets" }, ...budgets.map(budgetRow)),
    h(
      "div",
      { class: "bills" },
      list("Account", accounts),
      list("Chain", chains),
      list("Client", clients),
      list("Method", methods),
    ),
  ];
}

/** @param {OwnedBudget} budget */
function budgetRow({ of, name, chain, used, limit, reserved, counts, period, runs_out_in_ms }) {
  const owner = `${of} ${name}${chain ? ` on ${chain}` : ""}`;
  return h(
    "li",
    { "data-key": owner },
    h("b", {}, owner),
    h("meter", {
      value: used,
      max: limit,
      high: (limit - reserved) * 0.8,
      optimum: 0,
      "aria-label": `Used by ${owner}`,
    }),
    h(
      "span",
      { class: "quiet" },
      `${compact(used)} of ${compact(limit)} ${counts} · ${used >= limit ? "spent" : outlook(runs_out_in_ms, period)}`,
    ),
  );
}

/** @param {number | null} left @param {string} period */
function outlook(left, period) {
  if (left === null) return `lasts the ${period} at this pace`;
  return left === 0 ? "spent for reads" : `runs out in ${duration(left)} at this pace`;
}

/** @param {string} by @param {BillLine[]} lines */
function list(by, lines) {
  if (lines.length === 0) return null;
  const row = (/** @type {BillLine} */ { name, units, units_saved }) =>
    h(
      "li",
      { "data-key": name },
      h("span", {}, name),
      h("b", {}, number(units)),
      h("span", { class: "quiet" }, units_saved > 0 && `${number(units_saved)} saved`),
    );
  const more = lines.length - MOST_LISTED;
  return h(
    "div",
    { "data-key": by },
    h("h3", {}, `Units by ${by.toLowerCase()}`),
    h("ol", { "aria-label": `Units by ${by.toLowerCase()}` }, ...lines.slice(0, MOST_LISTED).map(row)),
    more > 0 && h("p", { class: "quiet" }, `and ${more} more`),
  );
}
