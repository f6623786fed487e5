// The admin listener's routes. Paths are relative, so the page also works under a proxy's prefix.

/**
 * @typedef {object} Provider
 * @property {string} name
 * @property {string} state
 * @property {string} breaker
 * @property {boolean} serving
 * @property {number | null} head_seen_ms_ago
 * @property {number | null} head
 * @property {number | null} lag
 * @property {number | null} retry_in_ms
 * @property {string | null} last_error
 * @property {string[]} roles
 * @property {boolean} private
 * @property {{calls: number, units: number, budget: Budget | null}} usage
 *
 * @typedef {{used: number, limit: number, counts: string, period: string}} Budget
 * @typedef {{of: string, name: string, chain?: string, reserved: number, runs_out_in_ms: number | null}} BudgetOwner
 * @typedef {Budget & BudgetOwner} OwnedBudget
 * @typedef {{calls: number, units: number, units_saved: number}} Spent
 * @typedef {Spent & {name: string}} BillLine
 * @typedef {Record<"accounts" | "chains" | "clients" | "methods", BillLine[]> & {total: Spent, budgets: OwnedBudget[]}} Bill
 *
 * @typedef {object} Chain
 * @property {string} name
 * @property {string} status
 * @property {number | null} chain_id
 * @property {number | null} head
 * @property {number | null} head_age_ms
 * @property {boolean} halted
 * @property {Provider[]} providers
 *
 * @typedef {{status: string, store: string, version: string, chains: Chain[]}} Health
 * @typedef {{chain: string, name: string, attempts: number[], failures: number[], latency_ms: (number | null)[]}} Series
 * @typedef {{step_ms: number, steps: number, providers: Series[]}} History
 *
 * @typedef {object} Alert
 * @property {string} id
 * @property {string} kind
 * @property {string} severity
 * @property {string} title
 * @property {string} summary
 * @property {string} action
 * @property {string} since
 * @property {string | null} chain
 * @property {string | null} provider
 * @property {string | null} transaction
 * @property {string} [sender]
 *
 * @typedef {{at: string, event: string, provider: string | null, what: string, detail: string | null}} Entry
 * @typedef {object} Transaction
 * @property {string} hash
 * @property {string} chain
 * @property {string} status
 * @property {string | null} from
 * @property {number | null} nonce
 * @property {string | null} to
 * @property {string | null} value
 * @property {string | null} gas
 * @property {string | null} max_fee_per_gas
 * @property {string | null} max_priority_fee_per_gas
 * @property {string | null} client
 * @property {string | null} idempotency_key
 * @property {string | null} ladder
 * @property {{cause: string, explanation: string, replace_with: Record<string, string>} | null} diagnosis
 * @property {number | null} block_number
 * @property {boolean | null} reverted
 * @property {boolean} private
 * @property {boolean} displaced
 * @property {string | null} replaced_by
 * @property {string | null} provider
 * @property {string | null} problem
 * @property {{message?: string} | null} error
 * @property {number} resends
 * @property {string} created_at
 * @property {Entry[]} history
 * @property {number} history_omitted
 *
 * @typedef {{provider: string, method: string, verdict: string, duration_ms: number, cause?: string}} Attempt
 * @typedef {object} LoggedRequest
 * @property {string} id
 * @property {string} at
 * @property {string | null} client
 * @property {string} chain
 * @property {string[]} methods
 * @property {number} calls
 * @property {number} duration_ms
 * @property {number} store_ms
 * @property {string} outcome
 * @property {string | null} notable
 * @property {{message: string} | null} error
 * @property {Attempt[]} attempts
 * @property {number} attempts_omitted
 *
 * @typedef {Record<string, string | null | undefined>} Query
 */

const TOKEN = "backstop-token";
const TIMEOUT_MS = 15_000;
/** For what the gateway answers from memory, so that one that hangs is soon noticed. */
const PROMPT_MS = 3000;

/** An answer from the listener that is not a success. */
export class Refused extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

/** Keeps the token for this tab alone. It is no cookie, so no other page can make the browser send it. */
export const setToken = (/** @type {string} */ token) => sessionStorage.setItem(TOKEN, token);

export const forgetToken = () => sessionStorage.removeItem(TOKEN);

/** @param {string} method @param {string} path @param {Query} query */
async function request(method, path, query, timeout = TIMEOUT_MS) {
  const url = new URL(path, `${location.origin}${location.pathname}`);
  for (const [name, value] of Object.entries(query)) {
    if (value) url.searchParams.set(name, value);
  }
  const token = sessionStorage.getItem(TOKEN);
  const headers = new Headers(token ? { authorization: `Bearer ${token}` } : {});
  const response = await fetch(url, { method, headers, signal: AbortSignal.timeout(timeout) });
  if (response.ok) return response.json();
  const body = await response.json().catch(() => null);
  throw new Refused(response.status, String(body?.error ?? `HTTP ${response.status}`));
}

/** @param {string} path @param {Query} query */
export const get = (path, query = {}) => request("GET", path, query);

/** @param {string} path */
export const getPromptly = (path) => request("GET", path, {}, PROMPT_MS);

/** @param {string} path @param {Query} query */
export const post = (path, query = {}) => request("POST", path, query);

/** What went wrong, as a sentence. @param {unknown} error */
export function explain(error) {
  const text = error instanceof Refused ? error.message : "the gateway did not answer";
  return `${text.charAt(0).toUpperCase()}${text.slice(1)}.`;
}

/**
 * Makes a loader that hands `use` only results that no later load has overtaken.
 * @template T
 * @param {() => Promise<T>} load @param {(result: T) => void} use
 */
export function inOrder(load, use) {
  let started = 0;
  let used = 0;
  return async () => {
    const turn = ++started;
    const result = await load();
    if (turn < used) return;
    used = turn;
    use(result);
  };
}
