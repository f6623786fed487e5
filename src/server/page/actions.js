// What an operator can change. Each change but a restore or a retry is confirmed first, and acts on what the question named.

import { explain, post, Refused } from "./api.js";
import { byId, onAction } from "./dom.js";
import { short } from "./format.js";

const dialog = byId("confirm", HTMLDialogElement);
const yesButton = byId("confirm-yes", HTMLButtonElement);
const tick = byId("confirm-tick", HTMLInputElement);

// The second click of a double-click would answer a question that nobody has read.
dialog.addEventListener("click", (event) => event.detail > 1 && event.preventDefault());
tick.addEventListener("change", () => {
  yesButton.disabled = !tick.checked;
});

/**
 * Asks, or with no `yes` only tells. The focus starts on the harmless button. A `risk` must be ticked first.
 * @param {string} title @param {string} text @param {string} [yes] @param {string} [risk]
 * @returns {Promise<boolean>}
 */
function ask(title, text, yes, risk) {
  byId("confirm-title", HTMLElement).textContent = title;
  byId("confirm-text", HTMLElement).textContent = text;
  byId("confirm-no", HTMLElement).textContent = yes ? "Cancel" : "Close";
  Object.assign(yesButton, { textContent: yes, hidden: !yes, disabled: Boolean(risk) });
  byId("confirm-risk", HTMLElement).hidden = !risk;
  byId("confirm-risk-text", HTMLElement).textContent = risk ?? "";
  tick.checked = false;
  dialog.returnValue = "";
  dialog.showModal();
  byId("confirm-no", HTMLElement).focus();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}

/** @type {Record<string, (data: DOMStringMap) => Promise<unknown>>} */
const ACTIONS = {
  async drain({ chain, provider = "" }) {
    const text = `It gets no new calls for ${chain} from this gateway until you restore it or the gateway restarts.`;
    if (!(await ask(`Drain ${provider}?`, text, "Drain"))) return;
    const path = `providers/${encodeURIComponent(provider)}/drain`;
    try {
      await post(path, { chain });
    } catch (error) {
      if (!(error instanceof Refused && error.status === 409)) throw error;
      const title = `Nothing can take over from ${provider}`;
      const risk = `Let calls to ${chain} fail`;
      if (await ask(title, explain(error), "Drain anyway", risk)) await post(path, { chain, force: "true" });
    }
  },

  restore: ({ chain, provider = "" }) => post(`providers/${encodeURIComponent(provider)}/restore`, { chain }),

  retry: ({ chain, provider = "" }) => post(`providers/${encodeURIComponent(provider)}/retry`, { chain }),

  async replay({ chain, hash = "" }) {
    const text =
      "The same signed bytes are sent again, so it can be mined only once. " +
      "If the payment has since been signed again under another nonce, both can be mined.";
    if (await ask(`Replay ${short(hash)}?`, text, "Replay")) await post(`transactions/${hash}/replay`, { chain });
  },

  async discard({ chain, hash = "" }) {
    const text =
      "This ends its resends and its alert. " +
      "It does not cancel the transaction, which can be mined until its nonce is used.";
    if (await ask(`Discard ${short(hash)}?`, text, "Discard")) await post(`transactions/${hash}/discard`, { chain });
  },
};

/** @param {() => unknown} refresh */
export function enableActions(refresh) {
  for (const [name, act] of Object.entries(ACTIONS)) {
    onAction(name, async (data) => {
      await act(data).catch((error) =>
        ask(error instanceof Refused ? `The ${name} was refused` : `The ${name} is not confirmed`, explain(error)),
      );
      refresh();
    });
  }
}
