// The notable requests that this gateway has kept, each with its attempts.

import { go, here } from "./address.js";
import { explain, get, inOrder } from "./api.js";
import { byId, h, show } from "./dom.js";
import { ago, badge, number, plural, words } from "./format.js";

/** @import { Attempt, LoggedRequest } from "./api.js" */

const MOST = 50;
/** More than a gateway keeps. */
const ALL = "2000";

const query = byId("request-query", HTMLInputElement);

/** The search that the form was last filled from, so that a refresh leaves half-typed text alone. */
let filled = "";

/** @returns {Promise<{requests: LoggedRequest[], note: string}>} */
async function load() {
  const search = here().search ?? "";
  if (search !== filled) [filled, query.value] = [search, search];
  /** @type {{requests: LoggedRequest[]}} */
  const { requests } = await get("requests", { limit: search ? ALL : String(MOST) });
  if (!search) return { requests, note: "No request has failed, failed over or been slow lately." };
  const matches = requests.filter(({ id, client, chain, methods }) => [id, client, chain, ...methods].includes(search));
  return {
    requests: matches.slice(0, MOST),
    note: "No request matches. This gateway keeps only its recent notable ones.",
  };
}

export const refreshRequests = inOrder(
  () => load().catch((error) => ({ requests: [], note: explain(error) })),
  ({ requests, note }) =>
    show(
      byId("requests", HTMLElement),
      requests.length > 0
        ? h("ol", { class: "requests" }, ...requests.map(row))
        : h("p", { class: "empty", role: "status" }, note),
    ),
);

/** @param {number} ms */
const millis = (ms) => `${number(Math.round(ms))} ms`;

/** @param {LoggedRequest} request */
function row({ id, at, client, chain, methods, calls, duration_ms, store_ms, outcome, notable, ...request }) {
  const facts = [
    millis(duration_ms),
    notable && notable !== outcome && words(notable),
    calls > 1 && plural(calls, "call"),
    `on ${chain}`,
    client && `for ${client}`,
    store_ms >= 1 && `${millis(store_ms)} in the store`,
  ];
  return h(
    "li",
    { "data-key": `${id} ${at}` },
    h("h3", {}, methods.join(", ") || "no valid call", " ", badge(outcome), " ", h("small", {}, ago(at))),
    h("p", { class: "quiet" }, `${facts.filter(Boolean).join(" · ")} · id `, h("code", {}, id)),
    request.error && h("p", {}, h("samp", {}, request.error.message)),
    ...request.attempts.map(attempt),
    request.attempts_omitted > 0 &&
      h("p", { class: "attempt quiet" }, `${request.attempts_omitted} more steps left out`),
  );
}

/** @param {Attempt} attempt */
const attempt = ({ provider, method, verdict, duration_ms, cause }) =>
  h(
    "p",
    { class: "attempt" },
    h("b", {}, provider),
    badge(verdict),
    ` ${method} in ${millis(duration_ms)} `,
    cause && h("samp", {}, cause),
  );

/** @param {Event} event */
function submit(event) {
  event.preventDefault();
  go({ search: query.value.trim() });
}

byId("request-search", HTMLFormElement).addEventListener("submit", submit);
query.addEventListener("input", (event) => query.value === "" && submit(event));
