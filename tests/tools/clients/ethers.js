import assert from "node:assert/strict";
import { Contract, ContractFactory, JsonRpcProvider, parseUnits, Wallet, WebSocketProvider } from "ethers";
import { given, step, watch } from "./stage.js";

const abi = ["event Ping(uint256 indexed value)", "function fail() view returns (uint256)"];
// Without its cache, which would give two quick sends the same nonce.
const provider = new JsonRpcProvider(given.http, undefined, { cacheTimeout: -1, pollingInterval: 100 });
provider.pollingInterval = 100;
const wallet = new Wallet(given.key, provider);
const to = given.recipient;

await step("read");
assert.equal((await provider.getNetwork()).chainId, 31337n);
assert.equal(await provider.getBalance(wallet), 10n ** 22n);

await step("batch");
const blocks = await Promise.all([0, 1, 2].map((number) => provider.getBlock(number)));
assert.equal(blocks[1].parentHash, blocks[0].hash);
assert.equal(blocks[2].parentHash, blocks[1].hash);

await step("deploy");
const deployed = await new ContractFactory(abi, given.initCode, wallet).deploy();
await deployed.waitForDeployment();
assert.equal(await deployed.getDeployedCode(), given.code);

await step("send and wait");
const payment = await wallet.sendTransaction({ to, value: 1n });
assert.equal((await payment.wait()).status, 1);

await step("speed up");
const fees = (gwei) => ({ maxFeePerGas: parseUnits(gwei, "gwei"), maxPriorityFeePerGas: parseUnits(gwei, "gwei") });
const slow = await wallet.sendTransaction({ to, value: 10n, ...fees("5") });
const fast = await wallet.sendTransaction({ to, value: 10n, nonce: slow.nonce, ...fees("10") });
await step("mine");
assert.equal((await fast.wait()).status, 1);
await assert.rejects(slow.wait(), { code: "TRANSACTION_REPLACED", reason: "repriced", hash: fast.hash });

await step("decode a revert");
await assert.rejects(new Contract(given.reverter, abi, provider).fail(), { reason: given.reason });

const listenOn = (runner) => (heard) => new Contract(given.emitter, abi, runner).on("Ping", heard);
await watch("watch over HTTP", listenOn(provider));
await watch("restart the gateway", listenOn(provider));
await watch("watch over WebSocket", listenOn(new WebSocketProvider(given.ws)));
process.exit();
