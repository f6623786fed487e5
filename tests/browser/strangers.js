// Other pages in the operator's browser: a dApp that is allowed, a page that is not, and a rebound name.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { given, scenario } from "./harness.js";

const site = createServer((_, response) => response.setHeader("content-type", "text/html").end("<body>"));
await once(site.listen(0, "127.0.0.1").unref(), "listening");

/** Runs in a page: every way that it has to send `call` to one listener and a drain to the other. */
async function drive({ rpc, admin, call }) {
  const post = (url, options) => fetch(url, { method: "POST", body: call, ...options });
  const outcome = (attempt) => attempt.then((response) => response.status).catch(() => "blocked");
  const socket = new Promise((resolve) => {
    const socket = new WebSocket(rpc.replace("http", "ws"));
    socket.onopen = () => socket.send(call);
    socket.onmessage = () => resolve("answered");
    socket.onerror = () => resolve("blocked");
  });
  const drain = `${admin}/providers/primary/drain`;
  const frame = Object.assign(document.createElement("iframe"), { name: "sink" });
  const form = Object.assign(document.createElement("form"), { method: "post", action: drain, target: "sink" });
  document.body.append(frame, form);
  // The listener's own pages forbid forms, so the frame of a rebound one never loads.
  if (location.pathname === "/") {
    await new Promise((resolve) => {
      frame.onload = resolve;
      form.submit();
    });
  }
  await outcome(post(rpc, { mode: "no-cors" }));
  await outcome(post(drain, { mode: "no-cors", referrerPolicy: "no-referrer" }));
  return {
    rpc: await outcome(post(rpc, { headers: { "content-type": "application/json" } })),
    socket: await socket,
    drain: await outcome(post(drain)),
    health: await outcome(fetch(`${admin}/health/providers`)),
  };
}

await scenario(async (page) => {
  const rebound = (url) => url.replace("127.0.0.1", "rebound.test");
  const from = async (url, listeners) => {
    await page.goto(url);
    return page.evaluate(drive, { ...given, ...listeners });
  };
  const nothing = { rpc: "blocked", socket: "blocked", drain: "blocked", health: "blocked" };
  const { port } = site.address();

  assert.deepEqual(await from(`http://stranger.test:${port}/`), nothing);
  assert.deepEqual(await from(`http://127.0.0.1:${port}/`), nothing);

  // After a rebinding, a page has a listener's own origin under a stranger's name. A probe stands in for that page.
  const listeners = { rpc: rebound(given.rpc), admin: rebound(given.admin) };
  assert.deepEqual(await from(`${listeners.rpc}/livez`, listeners), { ...nothing, rpc: 403 });
  assert.deepEqual(await from(`${listeners.admin}/livez`, listeners), { ...nothing, drain: 403, health: 403 });

  const dapp = await from(`http://dapp.test:${port}/`, { call: given.allowed_call });
  assert.deepEqual(dapp, { ...nothing, rpc: 200, socket: "answered" });
  const provider = async ({ rpc, allowed_call }) =>
    (await fetch(rpc, { method: "POST", body: allowed_call })).headers.get("x-backstop-provider");
  assert.equal(await page.evaluate(provider, given), "primary");
});
