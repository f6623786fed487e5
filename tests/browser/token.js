// The page on a listener with a token, over more transactions than one page holds.

import assert from "node:assert/strict";
import { given, inspect, scenario, sees } from "./harness.js";

await scenario(async (page) => {
  const click = (name, scope = page) => scope.getByRole("button", { name, exact: true }).click();
  const signIn = async (token) => {
    await page.getByLabel("Admin token").fill(token);
    await page.keyboard.press("Enter");
  };
  const question = page.locator("#confirm");

  await page.goto(given.admin);
  await signIn("a wrong token ✓");
  await sees(page, "That token was not accepted");
  assert(!(await page.content()).includes("standby"));
  await inspect(page, "sign-in");

  await signIn(given.read_token);
  await click("Drain standby");
  await click("Drain", question);
  await sees(question, "This token only reads");
  await click("Close", question);
  await click("Sign out");

  await signIn(` ${given.token} `);
  await click("Drain standby");
  await click("Drain", question);
  await sees(page, /^drained$/);
  await click("Drain primary");
  await click("Drain", question);
  await sees(question, "Nothing can take over from primary");
  await click("Cancel", question);

  const nonces = () => page.locator("td.nonce").allTextContents();
  const nonce = (number) => page.locator("td.nonce").getByText(String(number), { exact: true }).waitFor();
  await nonce(21);
  assert.equal((await nonces()).length, 20);
  await click("Older");
  await nonce(0);
  assert.deepEqual(await nonces(), ["1", "0"]);
  await click("Newer");
  await nonce(21);
  await page.getByLabel("Status", { exact: true }).selectOption("rejected");
  await sees(page, "No transaction matches");
});
