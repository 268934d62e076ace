// console.cjs JOB LINK: does one job in the console, in Chromium, and prints `done`.
// It fails if a page ever runs or loads anything but its own, or shows an agent's markup as markup.
const assert = require("node:assert/strict");
const { execSync } = require("node:child_process");
const { chromium } = require("playwright-core");

const SHOWN = '<img src=x onerror=alert(1)>"&amp;\\u{202e}';
const sh = (line) => execSync(line, { shell: "/bin/bash", encoding: "utf8" });
const asBot = (script) => sh(`ctxfs run --agent bot --task task.md -- bash -c '${script}' 2>&1 || true`);

function helpers(page) {
  // Waits for each text, and then checks the page that has them.
  async function sees(...texts) {
    for (const text of texts) await page.getByText(text).locator("visible=true").first().waitFor();
    assert.equal(await page.locator("img").count(), 0);
    assert.ok(!(await page.locator("body").innerText()).includes("\u202e"));
    for (const width of [375, 1280]) {
      await page.setViewportSize({ width, height: 800 });
      assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= window.innerWidth), `${page.url()} is too wide for ${width}`);
    }
  }
  const lacks = async (text) => assert.ok(!(await page.locator("main").innerText()).includes(text), `${page.url()} has ${text}`);
  const follow = (name) => page.getByRole("link", { name }).first().click();
  const press = (name, within = page) => within.getByRole("button", { name, exact: true }).click();
  return { sees, lacks, follow, press };
}

const jobs = {
  async needs(page, { sees, press }) {
    const card = (id) => page.locator(`#request-${id}`);
    const refund = (flags) => `tools/api/g/refund ${flags} --call-timeout 0.1`;
    await sees("No request is waiting");
    asBot(`echo "$M" > state/status; ${refund('--order 1 --note "$M"')}; ${refund("--order 2")}`);
    await sees(`Refund ${SHOWN}`, "because this action always needs approval", "/refunds?order=2");

    // What is being typed outlasts an update.
    await card(2).getByLabel("Reason").fill("Too <b>old</b>");
    asBot(`for n in 3 4 5 6; do ${refund("--order $n")}; done; tools/ctx/ask "Which bank? $M" --wait 0`);
    await sees(`Which bank? ${SHOWN}`);
    await card(7).getByLabel("Answer").fill("Monzo");
    await card(2).getByLabel("Reason").press("Enter");
    await sees("Request 2 is denied");

    await page.keyboard.press("j");
    await page.keyboard.press("Shift+A");
    await sees("Request 1 was sent");
    for (const key of "jxjx") await page.keyboard.press(key);
    await press("Send selected");
    await sees("Request 3 was sent", "Request 4 was sent");
    await press("Answer");
    await sees("Request 7 is answered");
    await press("Allow for 1h", card(5));
    await sees("Standing approvals");
    await press("Withdraw");
    await sees("Approval 5 is withdrawn");
    // A card follows the run that asks.
    sh(`echo Once more > again.md; ctxfs run --agent bot --task again.md -- /context/${refund("--order 6")} 2>&1 || true`);
    await card(6).getByText("Once more").waitFor();
    await card(6).locator("[data-approve]:enabled").waitFor();
    sh("ctxfs deny 6");
    await page.locator("#request-6.gone button:disabled").first().waitFor();

    asBot(refund("--order 8"));
    await press("Approve only", card(8));
    await sees("once, as it asked");
    await press("Send");
    await sees("Request 8 was sent");

    sh(`ctxfs run --agent bot --task again.md -- /context/${refund("--order 9")} 2>&1 || ctxfs approve 9 --for 1h 2>&1`);
    for (const key of "gr") await page.keyboard.press(key);
    await page.locator("tr", { hasText: "not sent" }).getByText("Once more").click();
    await sees("Request 9 is approved, but not sent");
    await press("Send");
    await sees("Request 9 was sent");
  },

  async runs(page, { sees, lacks, follow, press }) {
    await sees("Work that awaits review");
    for (const key of "gr") await page.keyboard.press(key);
    await sees("Failed calls", `Refund ${SHOWN}`, "unwanted");
    assert.equal(await page.locator(".chart").first().locator("strong").innerText(), "7");
    assert.ok(await page.locator(".chart rect").count());
    await page.keyboard.press("/");
    await page.keyboard.type("refund <img\n");
    await page.waitForURL(/task=/);
    await lacks("unwanted");
    await page.keyboard.press("j");
    await page.keyboard.press("Enter");

    await sees("1 outside write", "reads and routine records", "refused");
    assert.match(await page.locator(".step.write summary").innerText(), /tools\/api\/g\/refund .*onerror.*201/s);
    await lacks('{"order":3}');
    await page.locator(".fold > summary").nth(1).click();
    await sees('tools/api/g/get {"order":3}');
    await follow("Output");
    await sees(SHOWN, "no such order");
    await page.locator(".tabs").getByText("Memory").click();
    await sees(`memory/${SHOWN}`, `+${SHOWN}`, "1 outside call cannot be taken back");
    await press("Undo");
    await sees("Took back 1 path", "already undone");
    await follow("Workspace");
    await sees("-old", `+${SHOWN}`, `symlink to ${SHOWN}`);
    await press("Apply all");
    await sees("Applied 3 changes");

    await follow("Needs you");
    await follow("unwanted");
    await press("Discard");
    await sees("is discarded");
  },

  async live(page, { sees, follow, press }) {
    await follow("Runs");
    await follow("until");
    await sees("running");
    const fold = page.locator(".fold").last();
    await fold.locator("> summary").click();
    await fold.locator(".step").first().waitFor();
    await fold.locator(".step").nth((await fold.locator(".step").count()) + 3).waitFor();
    sh("ctxfs exec --agent bot 'touch memory/shared/team/go'");
    await page.locator(".step", { hasText: "memory/later" }).first().waitFor();
    await press("Stop");
    await sees("ada killed it");
  },

  async looking(page, { sees, lacks, follow, press }) {
    await follow("Agents");
    await page.getByRole("link", { name: "bot", exact: true }).click();
    for (const name of ["knowledge/", "docs/"]) await follow(name);
    await sees("returns.md");
    await lacks("wages");
    await follow("returns.md");
    await sees(`30 days. ${SHOWN}`);
    await page.getByRole("searchbox").fill("walrus");
    await page.keyboard.press("Enter");
    await sees("knowledge/docs/returns.md");
    await lacks("wages");
    await page.getByRole("searchbox").fill("narwhal");
    await page.keyboard.press("Enter");
    const stale = "stale: knowledge/docs/old.md is gone";
    await sees(stale, "by bot");
    await follow("memory/summary.md");
    await sees(stale, "Narwhal");
    await page.locator(".crumbs").getByText("memory").click();
    await page.locator("tr", { hasText: "summary.md" }).getByText("stale").waitFor();
    await sees("untrusted");
    await follow("Limits");
    await sees("49 of 50", "hides tools/api/g/upload");
    await follow("Misses");
    await sees(`no ${SHOWN}`);

    await follow("Memory");
    for (const name of ["shared/", "team/"]) await follow(name);
    await sees("Deleted", "gone");
    await follow("onerror");
    await press("Compare");
    await sees("-first", `+${SHOWN}`);
    await follow("All versions");
    await press("Restore");
    await sees("Version 1 is back", "Version 3");

    await follow("Sources");
    await sees("3 actions", "no-such-program", "have not been verified");
    await page.getByText("1 document that cannot be read").click();
    await sees(`${SHOWN}.pdf`);
    await press("Verify now");
    await sees("agrees with itself");
  },

  async empty(page, { sees, follow, press }) {
    for (const [name, advice] of [["Runs", "ctxfs run --agent"], ["Agents", "[agents.NAME]"], ["Sources", "ctxfs add"]]) {
      await follow(name);
      await sees(advice);
    }
    await page.goto(new URL("/runs/<img>", page.url()).href);
    await sees("`ctxfs runs` lists them");
    await page.keyboard.press("?");
    await sees("Approve the request");
    await press("Close");
    await press("Sign out");
    await page.getByLabel("Token").fill(sh("ctxfs token create --agent operator --name grace").trim());
    await press("Sign in");
    await sees("grace", "No request is waiting");
    sh("ctxfs stop");
    await sees("This page is not up to date");
  },
};

async function main() {
  const [job, link] = process.argv.slice(2);
  const browser = await chromium.launch({ executablePath: sh("command -v chromium").trim() });
  try {
    const page = await browser.newPage();
    const faults = [];
    page.on("dialog", (dialog) => {
      if (dialog.type() !== "confirm") faults.push(`a dialog: ${dialog.message()}`);
      dialog.accept();
    });
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (message) => message.text().includes("Content Security Policy") && faults.push(message.text()));
    page.on("request", (request) => new URL(request.url()).origin === new URL(link).origin || faults.push(request.url()));
    await page.goto(link);
    await jobs[job](page, helpers(page)).catch(async (error) => {
      console.error(await page.locator("body").innerText());
      throw error;
    });
    assert.deepEqual(faults, []);
    console.log("done");
  } finally {
    await browser.close();
  }
}

main();
