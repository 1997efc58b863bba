// Follows the log, and swaps pages in without a reload. It is loaded after console.js, whose names it uses.
"use strict";

let latest = 0; // Only the answer to the latest request is shown.
let isLoading = false;
let shown = one("#live").innerHTML; // As the server last sent it.
let isPressed = false; // Between the two halves of a click, nothing may move.
let typing;

function tidyAddress(address) {
  const url = new URL(address);
  url.searchParams.delete("token");
  url.searchParams.delete("notice");
  history.replaceState(null, "", url);
}

function showEvidence() {
  for (const mark of all("pre.bounded > mark:first-of-type")) mark.parentNode.scrollTop = mark.offsetTop - 48;
  const step = one('[aria-current="step"]');
  if (step) step.parentNode.scrollTop = step.offsetTop - step.parentNode.clientHeight / 2;
}

// Brings a page that is being read up to date. If that must wait, the next pulse tries again.
function refresh(page) {
  if (isPressed) return;
  document.title = page.title;
  const follower = one("[data-follows]");
  const box = follower?.matches(".timeline") ? follower : document.scrollingElement;
  const wasAtTheEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 48;
  const isPatched = patch(one("#live"), one("#live", page));
  if (isPatched && follower && wasAtTheEnd && getSelection().isCollapsed) box.scrollTop = box.scrollHeight;
}

async function load(url, { part = "#live", body, by } = {}) {
  const number = ++latest;
  isLoading = true;
  try {
    const response = await fetch(url, body && { method: "POST", body });
    const text = await response.text();
    if (number !== latest && !body) return;
    const page = new DOMParser().parseFromString(text, "text/html");
    const live = one("#live", page);
    if (!live) return tell([element("div", "notice failed", text)]);
    if (!by && isEditing()) return;
    if (!by && one("[data-steady]") && one("[data-steady]", page)) return refresh(page);
    one("#live").dataset.version = live.dataset.version;
    if (!by && live.innerHTML === shown) return; // Focus, scrolling and selected text stay.
    shown = live.innerHTML;
    if (new URL(response.url).pathname !== location.pathname) history.pushState(null, "", "");
    tidyAddress(response.url);
    const notices = all("#notice .notice", page);
    const said = one("[data-announce]", page)?.textContent;
    for (const typed of replace(page, one(part, page) && one(part) ? part : "#live", by)) {
      notices.push(element("div", "notice failed", "This no longer waits. Your text was:"));
      notices.at(-1).append(element("pre", "", typed));
    }
    if (notices.length) tell(notices);
    else if (by && said) tell([element("p", "hidden", said)]);
  } catch {
    one("#offline").hidden = false;
  } finally {
    if (number === latest) isLoading = false;
  }
}

function filter(form) {
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  load(`${location.pathname}?${query}`, { part: one("#results") ? "#results" : "#live", by: "filter" });
}

async function follow() {
  try {
    if (!document.hidden) {
      const response = await fetch("/pulse");
      const version = await response.text();
      one("#offline").hidden = response.ok;
      const isNew = response.ok && (version !== one("#live").dataset.version || one("[data-ages]"));
      if (isNew && !isLoading && !isPosting && !isEditing()) {
        await load(location.href, { part: one("#results") ? "#results" : "#live" });
      }
    }
  } catch {
    one("#offline").hidden = false;
  }
  setTimeout(follow, one("#offline").hidden ? 700 : 5000);
}

addEventListener("input", ({ target }) => {
  if (!target.form?.matches("[data-instant]") || target.type === "range") return;
  clearTimeout(typing);
  typing = setTimeout(() => filter(target.form), target.form.dataset.instant || 120);
});

addEventListener("change", ({ target }) => target.type === "range" && filter(target.form));

addEventListener("click", (event) => {
  const link = event.target.closest("a[data-swap]");
  if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    load(link.href, { by: "link" });
  }
});

addEventListener("pointerdown", ({ button }) => (isPressed = button === 0));
for (const name of ["pointerup", "pointercancel", "pointermove"]) {
  addEventListener(name, ({ buttons }) => (isPressed &&= buttons > 0));
}

addEventListener("popstate", () => location.hash || location.reload());

tidyAddress(location.href);
showEvidence();
setTimeout(follow, 700);
