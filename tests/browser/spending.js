// The bill, while one client spends its budget.

import { given, inspect, scenario, sees, step } from "./harness.js";

await scenario(async (page) => {
  const list = (name) => page.getByRole("list", { name });

  await page.goto(`${given.admin}/#view=spending`);
  await sees(list("Budgets"), "0 of 260 units · lasts the month at this pace");

  await step("make one call three times");
  await sees(list("Units by client").getByRole("listitem"), /^dapp\s*26\s*52 saved$/);
  await sees(list("Units by method").getByRole("listitem"), /^eth_call\s*26\s*52 saved$/);
  await sees(list("Units by account"), "vendor");
  await sees(list("Units by chain"), "dev");

  await step("spend the rest");
  await sees(list("Budgets"), /260 of 260 units · spent$/);
  await inspect(page, "spending");
  await page.setViewportSize({ width: 360, height: 740 });
  await inspect(page, "spending-phone");
});
