// Follows the log, and loads pages without a reload.
"use strict";

const POLL_MILLISECONDS = 700;
const OFFLINE_POLL_MILLISECONDS = 5000;

let latestRequest = 0; // Only its answer is shown.
let isLoading = false;
let shownHtml = one("#live").innerHTML; // As the server last sent it.
let isPressed = false; // Between the two halves of a click, nothing may move.
let typingTimer;

function isEditing() {
  return Boolean(one('details.editor[open], section.editor, input[type="range"]:active'));
}

// On a page with filters only the results are swapped, so that typing is not disturbed.
function changingPart() {
  return one("#results") ? "#results" : "#live";
}

function tidyAddress(address) {
  const url = new URL(address);
  url.searchParams.delete("token");
  url.searchParams.delete("notice");
  history.replaceState(null, "", url);
}

// Scrolls each box to its marked quotation, and the timeline to its current event.
function showEvidence() {
  for (const mark of all("pre.bounded > mark:first-of-type")) {
    mark.parentNode.scrollTop = mark.offsetTop - 48;
  }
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

// Fetches a page, or posts `body`, and shows the answer. `cause` is what the person used: "link",
// "filter", "post", or the id of the editor that was posted. A refresh in the background has none.
async function load(url, { part = "#live", body, cause } = {}) {
  const request = ++latestRequest;
  isLoading = true;
  try {
    const response = await fetch(url, body && { method: "POST", body });
    const text = await response.text();
    if (request === latestRequest || body) show(text, response.url, part, cause);
  } catch {
    one("#offline").hidden = false;
  } finally {
    if (request === latestRequest) isLoading = false;
  }
}

function show(text, address, part, cause) {
  const page = new DOMParser().parseFromString(text, "text/html");
  const live = one("#live", page);
  if (!live) return showNotices([element("div", "notice failed", text)]);
  if (!cause && isEditing()) return;
  if (!cause && one("[data-steady]") && one("[data-steady]", page)) return refresh(page);
  one("#live").dataset.version = live.dataset.version;
  if (!cause && live.innerHTML === shownHtml) return; // Focus, scrolling and selected text stay.
  shownHtml = live.innerHTML;
  if (new URL(address).pathname !== location.pathname) history.pushState(null, "", "");
  tidyAddress(address);

  const notices = all("#notice .notice", page);
  const forScreenReaders = one("[data-announce]", page)?.textContent;
  const bothHaveThePart = one(part, page) && one(part);
  const lostDrafts = swap(page, bothHaveThePart ? part : "#live", cause);
  notices.push(...lostDrafts.map(noticeOfLostDraft));
  if (notices.length) showNotices(notices);
  else if (cause && forScreenReaders) showNotices([element("p", "hidden", forScreenReaders)]);
}

function noticeOfLostDraft(typed) {
  const notice = element("div", "notice failed", "This no longer waits. Your text was:");
  notice.append(element("pre", "", typed));
  return notice;
}

function filter(form) {
  const filled = [...new FormData(form)].filter(([, value]) => value);
  const query = new URLSearchParams(filled);
  load(`${location.pathname}?${query}`, { part: changingPart(), cause: "filter" });
}

async function follow() {
  try {
    if (!document.hidden) {
      const response = await fetch("/pulse");
      const version = await response.text();
      one("#offline").hidden = response.ok;
      // A page that shows ages, such as "2 minutes ago", goes out of date by itself.
      const isOutOfDate = version !== one("#live").dataset.version || one("[data-ages]");
      const isBusy = isLoading || isPosting || isEditing();
      if (response.ok && isOutOfDate && !isBusy) await load(location.href, { part: changingPart() });
    }
  } catch {
    one("#offline").hidden = false;
  }
  setTimeout(follow, one("#offline").hidden ? POLL_MILLISECONDS : OFFLINE_POLL_MILLISECONDS);
}

addEventListener("input", ({ target }) => {
  if (!target.form?.matches("[data-instant]") || target.type === "range") return;
  clearTimeout(typingTimer);
  typingTimer = setTimeout(() => filter(target.form), target.form.dataset.instant || 120);
});

addEventListener("change", ({ target }) => {
  if (target.type === "range") filter(target.form);
});

addEventListener("click", (event) => {
  const link = event.target.closest("a[data-swap]");
  if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    load(link.href, { cause: "link" });
  }
});

addEventListener("pointerdown", ({ button }) => (isPressed = button === 0));
for (const name of ["pointerup", "pointercancel", "pointermove"]) {
  addEventListener(name, ({ buttons }) => (isPressed &&= buttons > 0));
}

addEventListener("popstate", () => {
  if (!location.hash) location.reload();
});

tidyAddress(location.href);
showEvidence();
setTimeout(follow, POLL_MILLISECONDS);
