// Every page works without this. It adds live updates, folds that open in place, and keys.
"use strict";

const REFRESH_MS = 1500;
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const trouble = document.querySelector("#trouble");

function showLocalTimes(within) {
  const day = new Intl.DateTimeFormat([], { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
  const clock = new Intl.DateTimeFormat([], { timeStyle: "medium", hourCycle: "h23" });
  for (const time of all("time", within)) {
    time.textContent = ("clock" in time.dataset ? clock : day).format(new Date(time.dateTime));
    time.title = time.dateTime;
  }
}

// Throws an error whose message says what to do.
async function load(url) {
  const response = await fetch(url, { headers: { "X-Refresh": "1" } }).catch(() => {
    throw new Error("The server does not answer. Is `ctxfs serve` still running?");
  });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (response.status === 401) throw new Error("You are signed out. Reload to sign in.");
  if (!response.ok) throw new Error(page.querySelector("[role=alert] p")?.textContent ?? `The server answered ${response.status}.`);
  showLocalTimes(page);
  return page;
}

// A request never moves under the pointer: a new one joins the end, and one that is decided
// elsewhere stays where it is, greyed out. If its run changes, its buttons rest until the next update.
function patchQueue(queue, fresh) {
  const cards = new Map([...fresh.children].map((card) => [card.id, card]));
  for (const card of queue.children) {
    const now = cards.get(card.id);
    cards.delete(card.id);
    const hasChanged = now?.dataset.asker !== card.dataset.asker;
    if (now) patch(card, now);
    else card.classList.add("gone");
    if (hasChanged) all(now ? "button" : "button, input", card).forEach((control) => (control.disabled = true));
  }
  queue.append(...cards.values());
}

// Changes only what differs, so that focus, typing and open folds stay.
function patch(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (node.nodeName !== fresh.nodeName || node.nodeType !== Node.ELEMENT_NODE) return node.replaceWith(fresh);
  if (node.matches("[data-own], input, select")) return;
  if (node.matches("[data-queue]")) return patchQueue(node, fresh);
  const hasGrown = node.open && node.dataset.load !== fresh.dataset.load;
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open" || name === "tabindex") continue;
    if (!fresh.hasAttribute(name)) node.removeAttribute(name);
    else if (node.getAttribute(name) !== fresh.getAttribute(name)) node.setAttribute(name, fresh.getAttribute(name));
  }
  patchChildren(node, fresh);
  if (hasGrown) fill(node);
}

function patchChildren(node, fresh) {
  const ids = new Set([...fresh.children].map((child) => child.id));
  [...node.children].filter((child) => child.id && !ids.has(child.id)).forEach((child) => child.remove());
  const children = [...fresh.childNodes];
  children.forEach((child, index) => {
    const old = node.childNodes[index];
    if (old && (old.id || "") === (child.id || "")) patch(old, child);
    else node.insertBefore(child, old ?? null);
  });
  while (node.childNodes.length > children.length) node.lastChild.remove();
}

async function keepFresh() {
  const main = document.querySelector("main");
  while ("live" in main.dataset) {
    await new Promise((resolve) => setTimeout(resolve, document.hidden ? 10 * REFRESH_MS : REFRESH_MS));
    try {
      const page = await load(location.href);
      document.title = page.title;
      patch(document.querySelector("#bar"), page.querySelector("#bar"));
      patch(main, page.querySelector("main"));
      trouble.hidden = true;
    } catch (error) {
      trouble.textContent = `This page is not up to date. ${error.message}`;
      trouble.hidden = false;
    }
  }
}

async function fill(fold) {
  const inside = fold.querySelector("[data-own]");
  const url = fold.dataset.load;
  if (!inside.querySelector("details")) inside.textContent = "Loading…";
  try {
    const page = await load(url);
    if (url === fold.dataset.load) patchChildren(inside, page.querySelector("#timeline"));
  } catch (error) {
    inside.textContent = `${error.message} Close this and open it to try again.`;
  }
}

function focusRow(step) {
  const rows = all("[data-row]").filter((row) => row.offsetParent && !row.matches(".gone"));
  const at = rows.indexOf(document.activeElement.closest("[data-row]"));
  const row = rows[Math.max(0, Math.min(rows.length - 1, at + step))];
  if (row && !row.matches("summary")) row.tabIndex = -1;
  row?.focus();
}

// Deciding one request loads the page anew, which must not lose what is typed for the others.
const drafts = () => all("#queue :is([name=text], [name=reason])").map((input) => [`${input.closest(".card").id} ${input.name}`, input]);
function restoreDrafts() {
  drafts().forEach(([key, input]) => (input.value = sessionStorage.getItem(key) ?? ""));
  sessionStorage.clear();
}

let isGoing = false;
function onKey(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (target.matches("select, input:not([type=checkbox])")) return key === "Escape" && target.blur();
  const wasGoing = isGoing;
  isGoing = key === "g";
  if (wasGoing) return all("[data-go]").find((link) => link.dataset.go === key)?.click();
  const inRow = (selector) => target.closest("[data-row]")?.querySelector(selector);
  const action = {
    j: () => focusRow(1),
    k: () => focusRow(-1),
    x: () => inRow("[type=checkbox]")?.click(),
    A: () => event.shiftKey && !event.repeat && inRow("[data-approve]")?.click(),
    d: () => inRow("[name=reason]")?.focus(),
    "/": () => document.querySelector("[type=search]")?.focus(),
    "?": () => document.querySelector("#keys")?.showModal(),
    Enter: target.matches("[data-row]:not(summary)") && (() => inRow("a")?.click()),
  }[key];
  if (!action) return;
  event.preventDefault();
  action();
}

document.addEventListener("keydown", onKey);
document.addEventListener("toggle", ({ target }) => target.open && target.dataset.load && fill(target), true);
document.addEventListener("click", ({ target }) => target.matches("[data-help]") && document.querySelector("#keys").showModal());
document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-all]")) all("#queue [type=checkbox]").forEach((box) => (box.checked = target.checked));
  if (target.matches("[data-auto] :is(select, [type=checkbox])")) target.form.requestSubmit();
});
document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
  else drafts().forEach(([key, input]) => sessionStorage.setItem(key, input.value));
});
window.addEventListener("beforeunload", () => document.body.setAttribute("aria-busy", "true"));
window.addEventListener("pageshow", () => document.body.removeAttribute("aria-busy"));
showLocalTimes(document);
restoreDrafts();
keepFresh();
