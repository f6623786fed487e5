// A stuck payment is open while the gateway hangs and dies, and an operator signs in while it is down.

import assert from "node:assert/strict";
import { given, inspect, scenario, sees, step } from "./harness.js";

await scenario(async (page) => {
  const record = page.locator("#record");
  const signIn = async (token) => {
    await page.getByLabel("Admin token").fill(token);
    await page.keyboard.press("Enter");
  };

  await page.goto(`${given.admin}/#tx=${given.hash}&chain=dev`);
  await page.getByLabel("Admin token").waitFor();
  await step("kill the gateway");
  await signIn(given.read_token);
  await sees(page, "Trying again");
  await step("restart the gateway");

  await sees(record.locator("dl"), /^pending$/);
  await sees(record.locator("dl"), "not relayed");
  await sees(record.locator("dl"), "maxFeePerGas 11250000000 (11.25 gwei)");
  await sees(record.locator("dl"), "0.000000000000000001 (1 wei)");
  await sees(record.locator(".history"), /^txpool is full$/);
  await sees(record.locator(".history"), /\d\d\/\d\d\/\d{4}/);
  assert.deepEqual(await record.getByRole("button").allTextContents(), ["Close"]);
  await inspect(page, "stuck");

  await step("hang the gateway");
  await sees(record, "Contact lost");
  await step("kill the gateway");
  await step("mine the payment");
  await sees(record, "Contact lost");
  await step("restart without the chain");
  await record.getByText("Contact lost").waitFor({ state: "detached" });
  await page.keyboard.press("Escape");

  for (const text of [given.hash, "invoice-1"]) {
    await page.getByRole("searchbox").fill("no such key");
    await page.keyboard.press("Enter");
    await sees(page, "No transaction matches");
    await page.getByRole("searchbox").fill(text);
    await page.keyboard.press("Enter");
    await page.getByRole("link", { name: given.hash.slice(0, 10) }).waitFor();
  }
});
