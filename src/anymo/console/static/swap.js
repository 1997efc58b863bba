// Swaps a part of the page for a newer copy, and puts the reviewer back where they were.
"use strict";

const SCROLLING_BOXES = "pre.bounded, .diff.long";

// `part` is a selector, and `cause` is as in `load`. Returns what was typed for cards that are gone.
function swap(page, part, cause) {
  const isOwnDoing = Boolean(cause);
  const before = whereTheReviewerIs(part);
  const isRefused = Boolean(one("#notice .failed", page));
  const restoreDrafts = holdDrafts(cause, isRefused);

  one(part).replaceWith(one(part, page));
  document.title = page.title;

  if (part === "#live") restoreTicksAndFolds(before, cause);
  const lostDrafts = restoreDrafts();
  // After someone else's decision, no card may slide under a finger that is about to press.
  if (!isOwnDoing && haveCardsMoved(before)) pauseDecisions();
  restoreSelectionAndFocus(before, part, isOwnDoing);
  showEvidence();
  if (!isOwnDoing) {
    all(SCROLLING_BOXES).forEach((box, n) => (box.scrollTop = before.scrollTops[n]));
  }
  return lostDrafts;
}

function whereTheReviewerIs(part) {
  const cards = all(".decision");
  const focused = document.activeElement;
  return {
    cards,
    cardTops: cards.map((card) => card.offsetTop),
    current: one(".decision.current"),
    focused,
    hadFocus: one(part).contains(focused),
    placeAmongItsTag: all(`${part} ${focused.localName}`).indexOf(focused),
    tickedIds: all("#live input:checked:not(.editor *)").map((box) => box.id),
    openIds: all("#live details[open]").map((details) => details.id),
    scrollTops: all(SCROLLING_BOXES).map((box) => box.scrollTop),
  };
}

// "All on this page" would now mean other cards, and the editor that was posted is done with.
function restoreTicksAndFolds(before, postedId) {
  for (const id of before.tickedIds) {
    if (id !== "all" && byId(id)) byId(id).checked = true;
  }
  for (const id of before.openIds) {
    if (id !== postedId && byId(id)) byId(id).open = true;
  }
}

function haveCardsMoved(before) {
  return before.cards.some((card, n) => byId(card.id)?.offsetTop !== before.cardTops[n]);
}

function restoreSelectionAndFocus(before, part, isOwnDoing) {
  const namedByTheServer = one("[data-select]");
  let card = namedByTheServer ?? byId(before.current?.id);
  if (!card && (isOwnDoing || !before.cards.length)) card = followingCard(before);
  const focused = namedByTheServer ? null : newCopyOfFocused(before, part, isOwnDoing);
  select(card, { scroll: isOwnDoing, focus: before.hadFocus && !focused });
  if (before.hadFocus && focused) focused.focus({ preventScroll: true });
}

// The card that took the current one's place. It is of the same kind, so that a key that has
// approved a row of proposals cannot go on to allow a command.
function followingCard({ cards, current }) {
  const kind = current ? current.id[0] : "p"; // An id starts with its kind, as "p" for a proposal.
  const alike = all(".decision").filter((card) => card.id[0] === kind);
  const earlier = current ? cards.slice(0, cards.indexOf(current)) : [];
  const stillEarlier = earlier.filter((card) => alike.includes(byId(card.id)));
  return alike[Math.min(stillEarlier.length, alike.length - 1)];
}

// An element without an id is found by its place, but only where that cannot be a card's button.
function newCopyOfFocused({ focused, cards, placeAmongItsTag }, part, isOwnDoing) {
  if (focused.id) return byId(focused.id);
  if (isOwnDoing || cards.length) return null;
  return all(`${part} ${focused.localName}`)[placeAmongItsTag];
}
