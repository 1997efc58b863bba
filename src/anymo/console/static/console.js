// Every page works as plain forms and links. This adds keys, and keeps a reviewer's place.
"use strict";

const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
let isPosting = false;
let calmAfter = 0; // Until then, keys and clicks decide nothing.
let fading;

function wait() {
  calmAfter = performance.now() + 700;
}

function element(tag, className, textContent) {
  return Object.assign(document.createElement(tag), { className, textContent });
}

function select(card, { scroll = true, focus = true } = {}) {
  all(".decision.current").forEach((other) => other.classList.remove("current"));
  if (!card) return;
  card.classList.add("current");
  if (focus) card.focus({ preventScroll: true });
  if (scroll) card.scrollIntoView({ block: card.offsetHeight > innerHeight ? "start" : "nearest" });
}

function tell(nodes) {
  one("#notice").replaceChildren(...nodes);
  clearTimeout(fading);
  const seconds = one("#notice button") ? 20 : 8;
  if (!one("#notice .failed")) fading = setTimeout(() => one("#notice").replaceChildren(), seconds * 1000);
}

// Returns what was typed for cards that are gone.
function replace(page, part, isOwnDoing) {
  const [cards, focused] = [all(".decision"), document.activeElement];
  const tops = cards.map((card) => card.offsetTop);
  const place = cards.indexOf(one(".decision.current"));
  const current = cards[place]?.id;
  const hadFocus = one(part).contains(focused);
  const kin = all(`${part} ${focused.localName}`).indexOf(focused);
  const checked = all("#live input:checked:not(.editor *)").map((box) => box.id);
  const open = all("#live details[open]").map((details) => details.id);
  const restoreDrafts = holdDrafts(isOwnDoing, !!one("#notice .failed", page));
  const boxes = "pre.bounded, .diff.long";
  const scrolled = all(boxes).map((box) => box.scrollTop);
  one(part).replaceWith(one(part, page));
  document.title = page.title;
  const again = (id) => (id && document.getElementById(id)) || null;
  if (part === "#live") {
    for (const id of checked) if (id !== "all" && again(id)) again(id).checked = true;
    for (const id of open) if (again(id) && id !== isOwnDoing) again(id).open = true;
  }
  const lost = restoreDrafts();
  // No card may slide under a finger that is about to press: not after someone else's decision,
  // and not a command after a row of notes.
  if (!isOwnDoing && cards.some((card, n) => again(card.id)?.offsetTop !== tops[n])) wait();
  const alike = all(".decision").filter((card) => card.id[0] === (current ?? "p")[0]);
  const before = cards.slice(0, Math.max(place, 0)).filter((card) => alike.includes(again(card.id)));
  const following = alike[Math.min(before.length, alike.length - 1)];
  const asked = one("[data-select]");
  const next = asked ?? again(current) ?? (isOwnDoing || !cards.length ? following : null);
  const isPlain = !isOwnDoing && !focused.id && !cards.length;
  const same = !asked && (again(focused.id) ?? (isPlain && all(`${part} ${focused.localName}`)[kin]));
  select(next, { scroll: !!isOwnDoing, focus: hadFocus && !same });
  if (hadFocus && same) same.focus({ preventScroll: true });
  showEvidence();
  if (!isOwnDoing) all(boxes).forEach((box, n) => (box.scrollTop = scrolled[n]));
  return lost;
}

function isEditing() {
  return !!one("details.editor[open], section.editor") || !!one('input[type="range"]:active');
}

addEventListener("submit", async (event) => {
  const form = event.target;
  event.preventDefault();
  if (form.method !== "post") return filter(form);
  if (isPosting) return;
  isPosting = true;
  const body = new URLSearchParams(new FormData(form, event.submitter));
  addDrafts(body);
  await load(form.getAttribute("action"), { body, by: form.closest(".editor")?.id ?? "post" });
  isPosting = false;
});

addEventListener("input", ({ target }) => {
  if (target.id === "all") all('[name="item"][form="bulk"]').forEach((box) => (box.checked = target.checked));
});

addEventListener("click", (event) => {
  // By a second click, another button may be where the first one was.
  const isRepeated = event.detail > 1 && event.target.closest("button")?.form?.method === "post";
  const isHasty = event.detail && performance.now() < calmAfter && event.target.closest(".decision button");
  if (isRepeated || isHasty) event.preventDefault();
});

addEventListener("focusin", ({ target }) => {
  const card = target.closest?.(".decision");
  if (card) select(card, { scroll: false, focus: false });
});

addEventListener("keydown", (event) => {
  const { key, target } = event;
  const editor = target.closest("details.editor[open]");
  if (key === "Escape") {
    tell([]);
    if (!editor) return;
    one("form", editor).reset();
    editor.open = false;
    return (editor.closest(".decision") ?? one("summary", editor)).focus();
  }
  if (target.matches(".editor form *") && key === "Enter" && (event.ctrlKey || event.metaKey)) return target.form.requestSubmit();
  const isField = target.matches('textarea, select, input:not([type="checkbox"], [type="range"])');
  if (isField || target.closest(".editor form") || event.ctrlKey || event.metaKey || event.altKey) return;
  const [cards, current, slider] = [all(".decision"), one(".decision.current"), one("#at")];
  const step = { j: 1, k: -1, ...(slider && { ArrowRight: 1, ArrowLeft: -1 }) }[key];
  if (step && cards.length) return select(cards[cards.indexOf(current) + step] ?? current ?? cards[0]);
  if (step && slider) {
    event.preventDefault();
    if (step > 0 && slider.value === slider.max) return one("#forward").click();
    slider.stepUp(step);
    return filter(slider.form);
  }
  const isLetter = /^[a-z]$/i.test(key);
  const name = !isLetter ? key : event.shiftKey ? `Shift+${key.toUpperCase()}` : key.toLowerCase();
  // The notice comes last, and its Undo goes before the page's.
  const control = all("[aria-keyshortcuts]").findLast((each) => {
    const card = each.closest(".decision");
    const isNamed = each.getAttribute("aria-keyshortcuts").split(" ").includes(name);
    return isNamed && each.offsetParent && (!card || card === current);
  });
  // Someone who types words believes that an editor is open, and is not deciding.
  const decides = control?.matches("button");
  if (isLetter && (!control || (isPosting && !decides) || (decides && performance.now() < calmAfter))) return wait();
  // Nor may a held or early key decide on what nobody has seen.
  if (!control || isPosting || event.repeat) return;
  event.preventDefault();
  const box = control.closest(".decision")?.getBoundingClientRect();
  if (decides && box && (box.bottom < 60 || box.top > innerHeight - 60)) return select(current);
  if (control.matches("summary")) {
    control.parentNode.open = true;
    const area = one("textarea", control.parentNode);
    area.focus();
    area.setSelectionRange(area.value.length, area.value.length);
  } else if (control.type === "search") control.focus();
  else control.click();
});

select(one(".decision"), { scroll: false, focus: false });
