// Twelve chains, of which the last has a provider that fails in one way after another, beside ten dead letters.

import assert from "node:assert/strict";
import { given, inspect, scenario, sees, step } from "./harness.js";

await scenario(async (page) => {
  const alerts = page.getByRole("region", { name: "Firing alerts" });
  const primary = page.getByRole("listitem", { name: "primary", exact: true });
  const isOnFirstScreen = async (target) => (await target.boundingBox()).y < page.viewportSize().height;

  await page.goto(given.admin);
  await sees(page.getByRole("region", { name: "Healthy chains" }), /served by primary/);
  await step("lose ten transactions");
  await sees(alerts, "There are 10 like this");
  await sees(page.locator(".headline.bad"), "Needs action");

  await step("fail the primary");
  await sees(alerts, "provider primary is down");
  await sees(primary, /^down$/);
  assert(await isOnFirstScreen(primary), "the broken provider is on the first screen");
  await inspect(page, "many");

  await step("reject its key");
  await primary.getByRole("button", { name: "Try it now" }).click();
  await sees(alerts, "provider primary is unauthorized");
  await alerts.getByText("keeps failing").waitFor({ state: "detached" });

  await step("mend the primary");
  await primary.getByRole("button", { name: "Try it now" }).click();
  await alerts.getByText("primary").first().waitFor({ state: "detached" });

  await page.getByRole("link", { name: "chain-3" }).click();
  await page.reload();
  await sees(page.getByRole("region", { name: "Chain chain-3" }), /^serving$/);
  await sees(page.getByRole("listitem", { name: "standby", exact: true }), /seen \d+ s ago/);

  await page.setViewportSize({ width: 360, height: 740 });
  await page.getByRole("link", { name: "transactions", exact: true }).click();
  await page.getByRole("searchbox").waitFor();
  assert(await isOnFirstScreen(page.getByRole("searchbox")), "the search is on a phone's first screen");
  await inspect(page, "many-phone");
});
