// An operator's night, by keyboard: an outage, two dead letters, a drain, and at last a gateway that is gone.

import assert from "node:assert/strict";
import { given, inspect, pressByKeyboard, scenario, sees, step } from "./harness.js";

const DESKTOP = { width: 1200, height: 800 };
const PHONE = { width: 360, height: 740 };

await scenario(async (page) => {
  const origins = new Set();
  page.on("request", (request) => origins.add(new URL(request.url()).origin));
  const provider = (name) => page.getByRole("listitem", { name, exact: true });
  const button = (name, scope = page) => scope.getByRole("button", { name, exact: true });
  const press = (name, scope) => pressByKeyboard(page, button(name, scope));
  const [record, question] = [page.locator("#record"), page.locator("#confirm")];
  const list = page.getByRole("region", { name: "Transactions" });

  await page.goto(given.admin);
  await sees(page, "All healthy");
  const open = (name) => pressByKeyboard(page, page.getByRole("navigation").getByRole("link", { name }));
  await open("transactions");
  await sees(list, "No transaction has been sent");
  await open("providers");
  await sees(provider("primary"), /^serving$/);
  const rows = await page.locator(".providers > li").evaluateAll((rows) => rows.map((row) => row.ariaLabel));
  assert.deepEqual(rows, ["primary", "standby", "own-node"]);
  await button("Drain standby").focus();

  await step("break the primary");
  await sees(provider("primary"), /^down$/);
  await sees(provider("primary"), given.markup);
  await sees(provider("primary"), /breaker (open|half open)/);
  await sees(page.getByRole("region", { name: "Firing alerts" }), /primary/);
  await provider("primary").locator("path.failures[d^='M']").waitFor();
  await provider("standby").locator("path.line[d^='M']").waitFor({ state: "attached" });
  assert.equal(await provider("standby").locator("path.failures").getAttribute("d"), "");
  assert.equal(await page.evaluate(() => document.activeElement.ariaLabel), "Drain standby", "updates keep the focus");

  await step("lose two transactions");
  await sees(page, "There are 2 like this");
  await sees(provider("standby"), /^serving$/);
  await inspect(page, "desktop");
  await page.setViewportSize(PHONE);
  await page.emulateMedia({ colorScheme: "dark" });
  await inspect(page, "phone");
  await open("requests");
  await sees(page.getByRole("region", { name: "Requests" }), given.markup);
  await sees(page.locator(".attempt"), "standby");
  await inspect(page, "phone-requests");
  await open("transactions");
  await list
    .getByText(/^dead letter$/)
    .nth(1)
    .waitFor();

  const search = async (text) => {
    await page.getByRole("searchbox").fill(text);
    await page.keyboard.press("Enter");
  };
  await search("0x12");
  await sees(list, "Enter a whole hash");
  await search(`0x${"0".repeat(64)}`);
  await sees(list, "No transaction matches");
  await search(` ${given.sender} `);
  await list.getByRole("link").first().waitFor();
  await page.reload();
  await pressByKeyboard(page, list.getByRole("link", { name: given.discarded.slice(0, 10) }));
  assert.equal(await list.getByRole("link").count(), 1);
  await sees(record, given.discarded);
  await inspect(page, "phone-record");
  await press("Discard", record);
  await press("Discard", question);
  await sees(record.locator("dl"), /^discarded$/);
  await page.keyboard.press("Escape");

  await page.setViewportSize(DESKTOP);
  await page.emulateMedia({ colorScheme: "light" });
  await step("mend the providers");
  await search(given.replayed.slice(2).toUpperCase());
  await pressByKeyboard(page, list.getByRole("link", { name: given.replayed.slice(0, 10) }));
  await sees(record, given.replayed);
  await sees(record, "Sent to standby");
  await inspect(page, "record");
  await press("Replay", record);
  await press("Cancel", question);
  await step("check that nothing was replayed");
  await press("Replay", record);
  await press("Replay", question);
  await sees(record.locator("dl"), /^(included|confirmed)$/);
  await page.keyboard.press("Escape");
  await sees(page, "All healthy");

  await open("providers");
  await press("Drain primary");
  await press("Drain", question);
  await sees(provider("primary"), /^drained$/);
  await step("check that the standby serves");
  await press("Restore primary");
  await sees(provider("primary"), /^healthy$/);

  assert.equal(await page.locator("#injected").count(), 0);
  assert.deepEqual([...origins], [given.admin]);

  await step("kill the gateway");
  await sees(page, "No contact with the gateway");
  await step("restart the gateway");
  await sees(page, "All healthy");
});
