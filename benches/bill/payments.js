// Makes payments and waits for each, with viem's defaults for a chain of 1 s blocks.

import assert from "node:assert/strict";
import { createWalletClient, http, publicActions } from "viem";
import { privateKeyToAccount } from "viem/accounts";
import { foundry } from "viem/chains";

const { url, key, to, count, inTurn } = JSON.parse(process.argv[1]);
const chain = { ...foundry, blockTime: 1000 };
const client = createWalletClient({ chain, account: privateKeyToAccount(key), transport: http(url) }).extend(
  publicActions,
);

const waits = [];
for (let made = 0; made < count; made++) {
  const hash = await client.sendTransaction({ to, value: 1n });
  waits.push(client.waitForTransactionReceipt({ hash }));
  if (inTurn) await waits.at(-1);
}
for (const receipt of await Promise.all(waits)) assert.equal(receipt.status, "success");
