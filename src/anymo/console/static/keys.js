// Keyboard shortcuts. A control names its keys in its `aria-keyshortcuts` attribute.
"use strict";

const TEXT_FIELDS = 'textarea, select, input:not([type="checkbox"], [type="range"])';
const SCREEN_MARGIN = 60; // Pixels. A card that shows only within it counts as out of sight.

addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (key === "Escape") return cancel(target.closest("details.editor[open]"));
  const hasCommandKey = event.ctrlKey || event.metaKey;
  if (key === "Enter" && hasCommandKey && target.matches(".editor form *")) {
    return target.form.requestSubmit();
  }
  const isTyping = target.matches(TEXT_FIELDS) || target.closest(".editor form");
  if (isTyping || hasCommandKey || event.altKey) return;

  const slider = one("#at");
  const step = stepOf(key, slider);
  if (step && one(".decision")) return stepThroughCards(step);
  if (step && slider) {
    event.preventDefault();
    return stepThroughEvents(step, slider);
  }
  useShortcut(event);
});

// Hides the notice, and closes the editor, if any, without saving.
function cancel(editor) {
  showNotices([]);
  if (!editor) return;
  one("form", editor).reset();
  editor.open = false;
  (editor.closest(".decision") ?? one("summary", editor)).focus();
}

function stepOf(key, slider) {
  if (key === "j" || (slider && key === "ArrowRight")) return 1;
  if (key === "k" || (slider && key === "ArrowLeft")) return -1;
  return 0;
}

function stepThroughCards(step) {
  const cards = all(".decision");
  const current = one(".decision.current");
  select(cards[cards.indexOf(current) + step] ?? current ?? cards[0]);
}

function stepThroughEvents(step, slider) {
  if (step > 0 && slider.value === slider.max) return one("#forward").click();
  slider.stepUp(step);
  filter(slider.form);
}

function useShortcut(event) {
  const control = controlFor(shortcutOf(event));
  const decides = control?.matches("button");
  // Someone who types words believes that an editor is open, and is not deciding.
  const isOutOfPlace = !control || (decides ? areDecisionsPaused() : isPosting);
  if (isLetter(event.key) && isOutOfPlace) return pauseDecisions();
  // Nor may a held or early key decide on what nobody has seen.
  if (!control || isPosting || event.repeat) return;
  event.preventDefault();
  const card = control.closest(".decision");
  if (decides && card && isOutOfSight(card)) return select(card);

  if (control.matches("summary")) openEditor(control.parentNode);
  else if (control.type === "search") control.focus();
  else control.click();
}

function isLetter(key) {
  return /^[a-z]$/i.test(key);
}

// Spells a key as `aria-keyshortcuts` does. Caps Lock changes nothing.
function shortcutOf({ key, shiftKey }) {
  if (!isLetter(key)) return key;
  return shiftKey ? `Shift+${key.toUpperCase()}` : key.toLowerCase();
}

// Takes the last that fits, so that a notice's Undo wins over the page's.
function controlFor(shortcut) {
  const current = one(".decision.current");
  return all("[aria-keyshortcuts]").findLast((control) => {
    const card = control.closest(".decision");
    const hasTheKey = control.getAttribute("aria-keyshortcuts").split(" ").includes(shortcut);
    const isVisible = control.offsetParent;
    return hasTheKey && isVisible && (!card || card === current);
  });
}

function isOutOfSight(card) {
  const { top, bottom } = card.getBoundingClientRect();
  return bottom < SCREEN_MARGIN || top > innerHeight - SCREEN_MARGIN;
}

function openEditor(editor) {
  editor.open = true;
  const area = one("textarea", editor);
  area.focus();
  area.setSelectionRange(area.value.length, area.value.length);
}
