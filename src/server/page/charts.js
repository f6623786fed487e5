// A provider's recent latency and errors. Time runs left to right and ends now; a step with no calls is a gap.

import { h, svg } from "./dom.js";
import { compact, duration, number } from "./format.js";

/** @import { History, Series } from "./api.js" */

const WIDTH = 180;
const HEIGHT = 34;
/** A young gateway's few steps are spread out, rather than squeezed against the right edge. */
const FEWEST_STEPS = 18;

/** @param {number[]} values */
const sum = (values) => values.reduce((total, value) => total + value, 0);

/** @param {number} ms */
const latency = (ms) => (ms < 1000 ? `${ms.toFixed(ms < 10 ? 1 : 0)} ms` : `${(ms / 1000).toFixed(1)} s`);

/** All charts share one time axis. @param {History} history */
const stepsShown = (history) => Math.max(FEWEST_STEPS, ...history.providers.map((series) => series.attempts.length));

/** @param {History} history */
export const span = (history) => duration(stepsShown(history) * history.step_ms);

/** @param {Series} series @param {History} history */
function axis(series, history) {
  const width = WIDTH / stepsShown(history);
  return { width, left: (/** @type {number} */ step) => WIDTH - (series.attempts.length - step) * width };
}

/** @param {string} name @param {string} value @param {string} note @param {...Element} marks */
function chart(name, value, note, ...marks) {
  const frame = { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": "true" };
  return h(
    "figure",
    { class: `chart ${name.toLowerCase()}` },
    h("figcaption", {}, h("span", { class: "quiet" }, name), " ", h("b", {}, value), " ", h("small", {}, note)),
    svg("svg", frame, ...marks),
  );
}

/** @param {Series} series @param {History} history */
export function latencyChart(series, history) {
  const { width, left } = axis(series, history);
  const means = series.latency_ms.filter((mean) => mean !== null);
  const [latest, peak] = [means.at(-1), Math.max(...means)];
  if (latest === undefined) return chart("Latency", "–", "");
  const points = series.latency_ms.map((mean, step) => {
    if (mean === null) return "";
    const point = `${left(step) + width / 2} ${HEIGHT - 2 - (mean / Math.max(peak, 1)) * (HEIGHT - 6)}`;
    // A line of no length is drawn as a dot, which keeps a lone step visible.
    return series.latency_ms[step - 1] == null ? `M${point}h0` : `L${point}`;
  });
  return chart("Latency", latency(latest), `peak ${latency(peak)}`, svg("path", { class: "line", d: points.join("") }));
}

/** @param {Series} series @param {History} history */
export function errorChart(series, history) {
  const { width, left } = axis(series, history);
  const [attempts, failures, peak] = [sum(series.attempts), sum(series.failures), Math.max(...series.attempts)];
  const bar = (/** @type {number} */ count, /** @type {number} */ step) => {
    // One failure among thousands of calls must still show.
    const height = Math.max(3, (count / peak) * (HEIGHT - 2));
    return count > 0 ? `M${left(step)} ${HEIGHT}v${-height}h${width * 0.8}v${height}z` : "";
  };
  return chart(
    "Errors",
    number(failures),
    `of ${compact(attempts)}`,
    svg("path", { class: "calls", d: series.attempts.map(bar).join("") }),
    svg("path", { class: "failures", d: series.failures.map(bar).join("") }),
  );
}
