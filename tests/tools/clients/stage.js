// A client's side of tests/e2e/clients/stage.rs.

import assert from "node:assert/strict";
import { createInterface } from "node:readline";

export const given = JSON.parse(process.argv[2]);

const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();

/** Names what comes next, and waits while the test kills a provider. */
export async function step(name) {
  console.log(`step ${name}`);
  await lines.next();
}

/** Listens before and after a step. Each block has the next Ping, so none may be missing or repeated. */
export async function watch(name, listen) {
  const seen = [];
  let wake = () => {};
  await listen((value) => {
    seen.push(value);
    wake();
  });
  const hear = async (count) => {
    while (seen.length < count) await new Promise((resolve) => (wake = resolve));
  };
  await hear(2);
  await step(name);
  await hear(seen.length + 6);
  assert.deepEqual(
    seen,
    seen.map((_, index) => seen[0] + BigInt(index)),
  );
}
