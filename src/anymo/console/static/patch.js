// Makes the page equal a newer copy by changing only what differs, so that an update leaves
// selected text, focus, open folds and scrolling as they were.
"use strict";

// Returns a list of changes. Each has a function to `apply` it, and any node that it `disturbs`.
function differences(old, fresh) {
  if (old.isEqualNode(fresh)) return [];
  if (old.nodeType !== Node.ELEMENT_NODE) {
    return [{ disturbs: old, apply: () => (old.data = fresh.data) }];
  }
  return [...attributeDifferences(old, fresh), ...childDifferences(old, fresh)];
}

function attributeDifferences(old, fresh) {
  const names = new Set([...fresh.getAttributeNames(), ...old.getAttributeNames()]);
  names.delete("open"); // That is the reader's to set.
  const changed = [...names].filter((name) => old.getAttribute(name) !== fresh.getAttribute(name));
  return changed.map((name) => ({ apply: () => copyAttribute(name, fresh, old) }));
}

function copyAttribute(name, from, to) {
  if (from.hasAttribute(name)) to.setAttribute(name, from.getAttribute(name));
  else to.removeAttribute(name);
}

// A fresh child is paired with the next old one of the same tag and id, and the old ones before that
// are dropped. But a child without an id is inserted instead if pairing it would drop one that has
// an id, and so is blank text if pairing it would drop anything.
function childDifferences(old, fresh) {
  const changes = [];
  const isBlank = (node) => node.nodeType === Node.TEXT_NODE && !node.data.trim();
  const kind = (node) => `${node.nodeName} ${node.id ?? ""} ${isBlank(node)}`;
  const left = [...old.childNodes];
  const drop = (node) => {
    changes.push({ disturbs: isBlank(node) ? null : node, apply: () => node.remove() });
  };
  for (const child of fresh.childNodes) {
    const place = left.findIndex((node) => kind(node) === kind(child));
    const wouldDropTooMuch = () => left.slice(0, place).some((node) => node.id || isBlank(child));
    if (place < 0 || (!child.id && wouldDropTooMuch())) {
      const next = left[0] ?? null;
      changes.push({ apply: () => old.insertBefore(child, next) });
    } else {
      left.splice(0, place).forEach(drop);
      changes.push(...differences(left.shift(), child));
    }
  }
  left.forEach(drop);
  return changes;
}

// Returns false, and changes nothing, if that would take selected text away.
function patch(old, fresh) {
  const changes = differences(old, fresh);
  const selection = getSelection();
  const isSelected = (node) => node && !selection.isCollapsed && selection.containsNode(node, true);
  if (changes.some((change) => isSelected(change.disturbs))) return false;
  for (const change of changes) change.apply();
  return true;
}
