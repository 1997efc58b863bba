// Makes the page equal a newer copy by changing only what differs, so that an update leaves
// selected text, focus, open folds and scrolling as they were.
"use strict";

// Returns a list of changes, each as the node that it disturbs, if any, and a function that makes it.
function differences(old, fresh) {
  if (old.isEqualNode(fresh)) return [];
  if (old.nodeType !== Node.ELEMENT_NODE) return [[old, () => (old.data = fresh.data)]];
  return [...attributeDifferences(old, fresh), ...childDifferences(old, fresh)];
}

function attributeDifferences(old, fresh) {
  const names = new Set([...fresh.getAttributeNames(), ...old.getAttributeNames()]);
  names.delete("open"); // That is the reader's to set.
  const changed = [...names].filter((name) => old.getAttribute(name) !== fresh.getAttribute(name));
  const copy = (name) => (fresh.hasAttribute(name) ? old.setAttribute(name, fresh.getAttribute(name)) : old.removeAttribute(name));
  return changed.map((name) => [null, () => copy(name)]);
}

// A child is the same one if it has the same tag and id. One without an id is never sought past one
// that has an id, and blank text is never sought past anything.
function childDifferences(old, fresh) {
  const changes = [];
  const isBlank = (node) => node.nodeType === Node.TEXT_NODE && !node.data.trim();
  const kind = (node) => `${node.nodeName} ${node.id ?? ""} ${isBlank(node)}`;
  const left = [...old.childNodes];
  const drop = (node) => changes.push([isBlank(node) ? null : node, () => node.remove()]);
  for (const child of fresh.childNodes) {
    const place = left.findIndex((node) => kind(node) === kind(child));
    const passesAKeeper = () => left.slice(0, place).some((node) => node.id || isBlank(child));
    if (place < 0 || (!child.id && passesAKeeper())) {
      const next = left[0] ?? null;
      changes.push([null, () => old.insertBefore(child, next)]);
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
  if (changes.some(([node]) => isSelected(node))) return false;
  for (const [, change] of changes) change();
  return true;
}
