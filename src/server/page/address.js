// The address says what the page shows, so that a view outlives a reload and can be shared.

import { h } from "./dom.js";

/** @typedef {Record<string, string | null | undefined>} Place */

export const VIEWS = ["providers", "transactions", "requests", "spending"];

/** @returns {Place} */
export const here = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export function view() {
  const { view, tx } = here();
  return VIEWS.find((name) => name === view) ?? (tx ? "transactions" : "providers");
}

/** @param {Place} place */
export const address = (place) =>
  `#${new URLSearchParams(/** @type {string[][]} */ (Object.entries(place).filter(([, value]) => value)))}`;

/** Changes these parts of the address, and keeps the rest. @param {Place} changes */
export function go(changes) {
  location.hash = address({ ...here(), view: view(), ...changes });
}

/** Opens a transaction over the view that is showing. @param {string | null} chain @param {string} tx @param {string} text */
export const recordLink = (chain, tx, text) => h("a", { href: address({ ...here(), view: view(), tx, chain }) }, text);
