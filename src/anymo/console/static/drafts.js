// Keeps what was typed in an editor while the page is swapped.
"use strict";

let sentAlong = []; // The ids of the editors whose drafts go with the form that is being posted.

const valueOf = (field) => (field.type === "checkbox" ? field.checked : field.value);

function defaultOf(field) {
  if (field.type === "checkbox") return field.defaultChecked;
  if (field.options) return (one("[selected]", field) ?? field.options[0]).value;
  return field.defaultValue;
}

// The fields that differ from what the server sent, by name. Null if none does.
function draftIn(editor) {
  const fields = all('textarea, select, input:not([type="hidden"])', editor);
  const changed = fields.filter((field) => valueOf(field) !== defaultOf(field));
  if (!changed.length) return null;
  return Object.fromEntries(changed.map((field) => [field.name, valueOf(field)]));
}

function fill(editor, draft) {
  editor.open = true;
  for (const [name, value] of Object.entries(draft)) {
    const field = one(`[name="${name}"]`, editor);
    if (field) field[field.type === "checkbox" ? "checked" : "value"] = value;
  }
}

// Approving a proposal from outside its editor approves what was typed there.
function addDrafts(body) {
  sentAlong = [];
  if (body.has("whole") || body.get("verdict") === "reject") return;
  for (const item of body.getAll("item")) {
    const [id] = item.split(".");
    const editor = byId(`e-${id}`);
    if (!editor || !draftIn(editor)) continue;
    for (const [name, value] of new FormData(one("form", editor))) body.append(`${id}.${name}`, value);
    sentAlong.push(editor.id);
  }
}

// Call it before a swap, and its result afterwards. That returns the texts whose editors are gone.
function holdDrafts(postedId, isRefused) {
  const wasSaved = (editor) => editor.id === postedId && !isRefused;
  const unsaved = all(".editor").filter((editor) => draftIn(editor) && !wasSaved(editor));
  const drafts = unsaved.map((editor) => [editor.id, draftIn(editor)]);
  // The notice of a refusal has the text of the editor that was posted.
  const accountedFor = isRefused || !postedId ? [postedId] : sentAlong;
  return () => {
    for (const editor of all(".editor[data-draft]")) fill(editor, JSON.parse(editor.dataset.draft));
    const lost = [];
    for (const [id, draft] of drafts) {
      const editor = byId(id);
      if (editor) fill(editor, draft);
      else if (!accountedFor.includes(id)) lost.push(Object.values(draft).join("\n"));
    }
    return lost;
  };
}
