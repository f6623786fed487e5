// How values are written. A state is always a word as well as a colour.

import { h } from "./dom.js";

/** @type {Record<string, string[]>} */
const TONES = {
  good: ["ok", "healthy", "confirmed"],
  busy: ["submitting", "pending", "included", "info"],
  warn: ["degraded", "throttled", "lagging", "slow", "inconsistent", "warning", "reverted"],
  bad: ["down", "halted", "out_of_quota", "unauthorized", "wrong_chain", "dead_letter", "rejected", "critical"],
};

/** @param {string} state */
export const tone = (state) => Object.keys(TONES).find((name) => TONES[name]?.includes(state)) ?? "idle";

/** @param {string} name */
export const words = (name) => name.replaceAll("_", " ");

/** @param {string} state */
export const badge = (state) => h("span", { class: `badge ${tone(state)}` }, words(state));

/** @param {number | null} value */
export const number = (value) => value?.toLocaleString("en-US") ?? "–";

/** @param {number} value */
export const compact = (value) => value.toLocaleString("en-US", { notation: "compact", maximumFractionDigits: 1 });

/** @param {number} count @param {string} noun */
export const plural = (count, noun) => `${compact(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {string} hex */
export const short = (hex) => `${hex.slice(0, 10)}…${hex.slice(-6)}`;

/** @param {number} ms */
export function duration(ms) {
  const seconds = Math.max(0, Math.round(ms / 1000));
  if (seconds < 90) return `${seconds} s`;
  if (seconds < 90 * 60) return `${Math.round(seconds / 60)} min`;
  if (seconds < 48 * 3600) return `${Math.round(seconds / 3600)} h`;
  return `${Math.round(seconds / 86_400)} d`;
}

/** @param {string} at */
export const ago = (at) =>
  h("time", { datetime: at, title: new Date(at).toLocaleString() }, `${duration(Date.now() - Date.parse(at))} ago`);

/** @param {string | null} chain @param {string} hash @param {string} text */
export const recordLink = (chain, hash, text) =>
  h("a", { href: `#${new URLSearchParams({ tx: hash, chain: chain ?? "" })}` }, text);
