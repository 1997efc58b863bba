// Every page works as plain forms and links. This adds keys, and swaps pages in without a reload.
"use strict";

const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
let latest = 0; // Only the answer to the latest request is shown.
let isPosting = false;
let isLoading = false;
let typing, fading;

function tidyAddress(address) {
  const url = new URL(address);
  url.searchParams.delete("token");
  url.searchParams.delete("notice");
  history.replaceState(null, "", url);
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
  if (!one("#notice .failed")) fading = setTimeout(() => one("#notice").replaceChildren(), 8000);
}

function showEvidence() {
  for (const mark of all(".hit pre mark")) mark.parentNode.scrollTop = mark.offsetTop - 48;
  const step = one('[aria-current="step"]');
  if (step) step.parentNode.scrollTop = step.offsetTop - step.parentNode.clientHeight / 2;
}

function replace(page, part, isOwnDoing) {
  const cards = all(".decision");
  const place = cards.indexOf(one(".decision.current"));
  const [focused, current] = [document.activeElement, cards[place]?.id];
  const hadFocus = one(part).contains(focused);
  const checked = all("#live input:checked").map((box) => box.id);
  const open = all("#live details[open]").map((details) => details.id);
  const drafts = all("textarea").filter((area) => area.value !== area.defaultValue);
  one(part).replaceWith(one(part, page));
  one("#live").dataset.version = (one("#live", page) ?? one("#live")).dataset.version;
  document.title = page.title;
  const again = (id) => (id && document.getElementById(id)) || null;
  if (part === "#live") {
    for (const id of checked) if (id !== "all" && again(id)) again(id).checked = true;
    for (const id of open) if (again(id) && id !== isOwnDoing) again(id).open = true;
    for (const area of drafts) if (again(area.id)) again(area.id).value = area.value;
  }
  // No card may slide under a finger that is about to press: not after someone else's decision,
  // and not a command after a row of notes.
  const alike = all(".decision").filter((card) => card.id[0] === (current ?? "p")[0]);
  const before = cards.slice(0, Math.max(place, 0)).filter((card) => alike.includes(again(card.id)));
  const following = alike[Math.min(before.length, alike.length - 1)];
  const next = again(current) ?? (isOwnDoing || !cards.length ? following : null);
  select(next, { scroll: !!isOwnDoing, focus: hadFocus && !again(focused.id) });
  if (hadFocus) again(focused.id)?.focus({ preventScroll: true });
  showEvidence();
}

async function load(url, { part = "#live", body, by } = {}) {
  const number = ++latest;
  isLoading = true;
  try {
    const response = await fetch(url, body && { method: "POST", body });
    const text = await response.text();
    if (number !== latest && !body) return;
    const page = new DOMParser().parseFromString(text, "text/html");
    if (!one("#live", page)) return tell([Object.assign(document.createElement("div"), { className: "notice failed", textContent: text })]);
    if (!by && isEditing()) return;
    if (new URL(response.url).pathname !== location.pathname) history.pushState(null, "", "");
    tidyAddress(response.url);
    const notice = one("#notice .notice", page);
    const said = one("[data-announce]", page)?.textContent;
    replace(page, one(part, page) && one(part) ? part : "#live", by);
    if (notice) tell([notice]);
    else if (by && said) tell([Object.assign(document.createElement("p"), { className: "hidden", textContent: said })]);
  } catch {
    one("#offline").hidden = false;
  } finally {
    if (number === latest) isLoading = false;
  }
}

function isEditing() {
  return !!one("details.editor[open]") || !!one('input[type="range"]:active');
}

function filter(form) {
  if (!form.checkValidity()) return;
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  load(`${location.pathname}?${query}`, { part: one("#results") ? "#results" : "#live", by: "filter" });
}

addEventListener("submit", async (event) => {
  const form = event.target;
  event.preventDefault();
  if (form.method !== "post") return filter(form);
  if (isPosting) return;
  isPosting = true;
  const body = new URLSearchParams(new FormData(form, event.submitter));
  await load(form.getAttribute("action"), { body, by: form.closest("details")?.id ?? "post" });
  isPosting = false;
});

addEventListener("input", ({ target }) => {
  if (target.id === "all") all('[name="item"][form="bulk"]').forEach((box) => (box.checked = target.checked));
  if (!target.form?.matches("[data-instant]") || target.type === "range") return;
  clearTimeout(typing);
  typing = setTimeout(() => filter(target.form), 120);
});

addEventListener("change", ({ target }) => target.type === "range" && filter(target.form));

addEventListener("click", (event) => {
  const link = event.target.closest("a[data-swap]");
  if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    load(link.href, { by: "link" });
  }
});

addEventListener("focusin", ({ target }) => {
  const card = target.closest?.(".decision");
  if (card) select(card, { scroll: false, focus: false });
});

addEventListener("popstate", () => location.hash || location.reload());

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
  if (target.matches("textarea") && key === "Enter" && (event.ctrlKey || event.metaKey)) return target.form.requestSubmit();
  const isField = target.matches('textarea, select, input:not([type="checkbox"])');
  if (isField || event.ctrlKey || event.metaKey || event.altKey) return;
  const cards = all(".decision");
  const current = one(".decision.current");
  if (cards.length && (key === "j" || key === "k")) {
    return select(cards[cards.indexOf(current) + (key === "j" ? 1 : -1)] ?? current ?? cards[0]);
  }
  // A held key must not decide on what nobody has seen.
  if (isPosting || (event.repeat && cards.length)) return;
  const letter = key.length === 1 && /[a-z]/i.test(key);
  const name = !letter ? key : event.shiftKey ? `Shift+${key.toUpperCase()}` : key.toLowerCase();
  const control = all("[aria-keyshortcuts]").find((each) => {
    const card = each.closest(".decision");
    return each.getAttribute("aria-keyshortcuts").split(" ").includes(name) && (!card || card === current);
  });
  if (!control) return;
  event.preventDefault();
  if (control.matches("summary")) {
    control.parentNode.open = true;
    const area = one("textarea", control.parentNode);
    area.focus();
    area.setSelectionRange(area.value.length, area.value.length);
  } else if (control.type === "search") control.focus();
  else control.click();
});

async function follow() {
  try {
    if (!document.hidden && !one("[data-still]")) {
      const response = await fetch("/pulse");
      const version = await response.text();
      one("#offline").hidden = response.ok;
      const isNew = response.ok && version !== one("#live").dataset.version;
      if (isNew && !isLoading && !isPosting && !isEditing()) {
        await load(location.href, { part: one("#results") ? "#results" : "#live" });
      }
    }
  } catch {
    one("#offline").hidden = false;
  }
  setTimeout(follow, one("#offline").hidden ? 700 : 5000);
}

tidyAddress(location.href);
select(one(".decision"), { scroll: false, focus: false });
showEvidence();
setTimeout(follow, 700);
