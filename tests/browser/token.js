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
  await sees(page, "read-only");
  assert.deepEqual(await page.getByRole("button").allTextContents(), ["Sign out"]);
  await click("Sign out");

  await signIn(` ${given.token} `);
  await click("Drain standby");
  await click("Drain", question);
  await sees(page, /^drained$/);
  await click("Drain primary");
  // The second click of a double-click, on each thing that the refusal has put under the pointer.
  await click("Drain", question);
  await sees(question, "Nothing can take over from primary");
  for (const target of ["#confirm-tick", "#confirm-yes", "#confirm-no"]) {
    const { x, y, width, height } = await page.locator(target).boundingBox();
    await page.mouse.move(x + width / 2, y + height / 2);
    await page.mouse.down({ clickCount: 2 });
    await page.mouse.up({ clickCount: 2 });
  }
  assert(await question.getByRole("button", { name: "Drain anyway" }).isDisabled());
  await question.getByRole("checkbox").check();
  assert(await question.getByRole("button", { name: "Drain anyway" }).isEnabled());
  await click("Cancel", question);
  await page.getByRole("link", { name: "transactions" }).click();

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
