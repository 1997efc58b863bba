// Every page works as plain forms and links. The scripts add keys, follow the log, and keep a
// reviewer's place. They share one scope, and this one is loaded first.
"use strict";

const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const byId = (id) => (id ? document.getElementById(id) : null);

let isPosting = false;
let decisionsPausedUntil = 0;
let noticeTimer;

// For a moment, keys and clicks decide nothing, since they may be meant for something else.
function pauseDecisions() {
  decisionsPausedUntil = performance.now() + 700;
}

function areDecisionsPaused() {
  return performance.now() < decisionsPausedUntil;
}

function element(tag, className, textContent) {
  return Object.assign(document.createElement(tag), { className, textContent });
}

// Makes a card the one that keys act on.
function select(card, { scroll = true, focus = true } = {}) {
  all(".decision.current").forEach((other) => other.classList.remove("current"));
  if (!card) return;
  card.classList.add("current");
  if (focus) card.focus({ preventScroll: true });
  if (scroll) card.scrollIntoView({ block: card.offsetHeight > innerHeight ? "start" : "nearest" });
}

// A failure stays until the next notice. One with a button, such as Undo, stays longer than others.
function showNotices(nodes) {
  one("#notice").replaceChildren(...nodes);
  clearTimeout(noticeTimer);
  if (one("#notice .failed")) return;
  const seconds = one("#notice button") ? 20 : 8;
  noticeTimer = setTimeout(() => one("#notice").replaceChildren(), seconds * 1000);
}

addEventListener("submit", async (event) => {
  const form = event.target;
  event.preventDefault();
  if (form.method !== "post") return filter(form);
  if (isPosting) return;
  isPosting = true;
  const body = new URLSearchParams(new FormData(form, event.submitter));
  addDrafts(body);
  const cause = form.closest(".editor")?.id ?? "post";
  await load(form.getAttribute("action"), { body, cause });
  isPosting = false;
});

addEventListener("input", ({ target }) => {
  if (target.id !== "all") return;
  for (const box of all('[name="item"][form="bulk"]')) box.checked = target.checked;
});

addEventListener("click", (event) => {
  const clicks = event.detail; // It is 0 if a key or a script pressed the button.
  // By a second click, another button may be where the first one was.
  const isRepeated = clicks > 1 && event.target.closest("button")?.form?.method === "post";
  const isHasty = clicks > 0 && areDecisionsPaused() && event.target.closest(".decision button");
  if (isRepeated || isHasty) event.preventDefault();
});

addEventListener("focusin", ({ target }) => {
  const card = target.closest?.(".decision");
  if (card) select(card, { scroll: false, focus: false });
});

select(one(".decision"), { scroll: false, focus: false });
