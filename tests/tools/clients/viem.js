import assert from "node:assert/strict";
import { createPublicClient, createWalletClient, http, parseAbi, parseGwei, publicActions, webSocket } from "viem";
import { privateKeyToAccount } from "viem/accounts";
import { foundry } from "viem/chains";
import { given, step, watch } from "./stage.js";

const abi = parseAbi(["event Ping(uint256 indexed value)", "function fail() view returns (uint256)"]);
const options = { chain: foundry, pollingInterval: 100 };
const account = privateKeyToAccount(given.key);
const client = createWalletClient({ ...options, account, transport: http(given.http) }).extend(publicActions);
const to = given.recipient;

await step("read");
assert.equal(await client.getChainId(), foundry.id);
assert.equal(await client.getBalance(account), 10n ** 22n);

await step("batch");
const batching = createPublicClient({ ...options, transport: http(given.http, { batch: true }) });
const blocks = await Promise.all([0n, 1n, 2n].map((blockNumber) => batching.getBlock({ blockNumber })));
assert.equal(blocks[1].parentHash, blocks[0].hash);
assert.equal(blocks[2].parentHash, blocks[1].hash);

await step("deploy");
const deployment = await client.deployContract({ abi, bytecode: given.initCode });
const { contractAddress } = await client.waitForTransactionReceipt({ hash: deployment });
assert.equal(await client.getCode({ address: contractAddress }), given.code);

await step("send and wait");
const payment = await client.sendTransaction({ to, value: 1n });
assert.equal((await client.waitForTransactionReceipt({ hash: payment })).status, "success");

await step("speed up");
const fees = (gwei) => ({ maxFeePerGas: parseGwei(gwei), maxPriorityFeePerGas: parseGwei(gwei) });
const slow = await client.sendTransaction({ to, value: 10n, ...fees("5") });
const { nonce } = await client.getTransaction({ hash: slow });
const fast = await client.sendTransaction({ to, value: 10n, nonce, ...fees("10") });
await step("mine");
assert.equal((await client.waitForTransactionReceipt({ hash: fast })).status, "success");

await step("decode a revert");
const failing = client.readContract({ address: given.reverter, abi, functionName: "fail" });
await assert.rejects(failing, (error) => error.cause.reason === given.reason);

const listenOn = (transport) => (heard) =>
  createPublicClient({ ...options, transport }).watchContractEvent({
    address: given.emitter,
    abi,
    onLogs: (logs) => {
      for (const log of logs) heard(log.args.value);
    },
    onError: (error) => console.error(error.shortMessage),
  });
await watch("watch over HTTP", listenOn(http(given.http)));
await watch("watch over WebSocket", listenOn(webSocket(given.ws, { reconnect: false })));
process.exit();
