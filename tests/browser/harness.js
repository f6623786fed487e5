// What the scenarios share. Each is run by a test in tests/e2e/admin/page.rs, which owns the gateway and its faults.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { createInterface } from "node:readline";
import axe from "axe-core";
import { chromium } from "playwright-core";

/** What the test tells the scenario: addresses, hashes and tokens. */
export const given = JSON.parse(process.argv[2]);

const input = createInterface({ input: process.stdin });
const replies = input[Symbol.asyncIterator]();

/** Waits while the test takes a step of its own, such as breaking a provider. */
export async function step(name) {
  console.log(name);
  assert.equal((await replies.next()).value, name);
}

/** Runs `play` in a new browser, and fails if a page throws. Only loopback can be reached, also as `*.test`. */
export async function scenario(play) {
  const program = process.env.CHROMIUM ?? "chromium";
  const browser = await chromium.launch({
    executablePath: execFileSync("which", [program], { encoding: "utf8" }).trim(),
    args: [
      "--disable-background-networking",
      "--disable-component-update",
      "--disable-sync",
      "--disable-quic",
      "--disable-gpu",
      "--no-proxy-server",
      "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ],
  });
  const page = await browser.newPage({ viewport: { width: 1200, height: 800 }, locale: "en-GB" });
  page.setDefaultTimeout(50_000);
  const thrown = [];
  page.on("pageerror", (error) => thrown.push(error.message));
  try {
    await play(page);
    assert.deepEqual(thrown, []);
  } catch (error) {
    console.error(await page.locator("body").innerText());
    throw error;
  } finally {
    await browser.close();
    input.close();
  }
}

/** Waits until `text` is visible within `scope`. */
export const sees = (scope, text) => scope.getByText(text).filter({ visible: true }).first().waitFor();

/** Presses Tab until `target` has the focus, then Enter. */
export async function pressByKeyboard(page, target) {
  await target.waitFor();
  for (let presses = 0; !(await target.evaluate((element) => element === document.activeElement)); presses++) {
    assert(presses < 80, `Tab does not reach ${target}`);
    await page.keyboard.press("Tab");
  }
  await page.keyboard.press("Enter");
}

/** Checks that the page fits its window and passes axe's rules. With SCREENSHOTS set to a folder, saves it there. */
export async function inspect(page, name) {
  if (process.env.SCREENSHOTS) {
    const fullPage = (await page.getByRole("dialog").count()) === 0;
    await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`), fullPage });
  }
  const tooWide = () =>
    [document.documentElement, ...document.querySelectorAll(".card, dialog")]
      .filter((element) => element.scrollWidth > element.clientWidth)
      .map((element) => element.textContent.trim().slice(0, 40));
  assert.deepEqual(await page.evaluate(tooWide), [], `${name} is too wide`);
  if (!(await page.evaluate(() => "axe" in window))) await page.evaluate(axe.source);
  const { violations } = await page.evaluate(() => window.axe.run({ resultTypes: ["violations"], preload: false }));
  const problems = violations.flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html}`));
  assert.deepEqual(problems, [], `${name} is not accessible`);
}
