// How values are written. A state is always a word as well as a colour.

import { h } from "./dom.js";

/** @type {Record<string, string[]>} */
const TONES = {
  good: ["ok", "healthy", "confirmed", "result", "answer"],
  busy: ["submitting", "pending", "included", "info", "serving"],
  warn: [
    "degraded",
    "throttled",
    "lagging",
    "slow",
    "inconsistent",
    "warning",
    "reverted",
    "stuck",
    "error",
    "unfinished",
  ],
  bad: [
    "down",
    "halted",
    "out_of_quota",
    "unauthorized",
    "wrong_chain",
    "dead_letter",
    "rejected",
    "critical",
    "unavailable",
    "fault",
  ],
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

/** @param {string} at */
export const dated = (at) =>
  h("time", { datetime: at }, new Date(at).toLocaleString([], { dateStyle: "short", timeStyle: "medium" }));

/** @param {string} state */
export const phrase = (state) =>
  ({ wrong_chain: "on the wrong chain", unknown: "not heard from yet" })[state] ?? words(state);

/** A hex quantity of wei, exactly, in a unit of 10 ** `digits` wei. @param {string} hex @param {number} digits */
export function inUnit(hex, digits) {
  const all = String(BigInt(hex)).padStart(digits + 1, "0");
  return `${all.slice(0, -digits)}.${all.slice(-digits)}`.replace(/\.?0*$/, "");
}

/** Puts the message of a JSON-RPC error in place of its JSON, which ends `text` and may be cut short. @param {string} text */
export function withoutJson(text) {
  const [whole, message] = /\{.*?"message"\s*:\s*"((?:[^"\\]|\\.)*).*/s.exec(text) ?? [];
  return whole && message ? text.slice(0, -whole.length) + message.replace(/\\(["\\/])/g, "$1") : text;
}
