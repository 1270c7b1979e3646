// Protection of unsaved input from page updates, navigation and an expired session.

import { delegateEvent, onPageRender, showsUnsavedText } from "./page.js";

const TEXT_FIELDS = "textarea, input:not([type=checkbox], [type=radio], [type=file])";
// Other fields depend on state that a page load resets, such as a selection or an open dialog.
const STORED_FIELDS = "form[method=post] textarea:not(dialog *)";

/** A key names the user and the case, so that no draft appears for another. */
function buildDraftKey({ form, name }) {
  const scope = document.querySelector("meta[name=draft-scope]").content;
  return JSON.stringify(["draft", scope, form.getAttribute("action"), name]);
}

export function markEdited(field) {
  const hasNewText = field.matches(TEXT_FIELDS) && field.value !== field.defaultValue;
  field.dataset.edited = hasNewText ? "text" : "";
  field.form.dataset.dirty = ""; // page updates preserve a dirty form
  if (!field.matches(STORED_FIELDS)) return;
  if (hasNewText) sessionStorage.setItem(buildDraftKey(field), field.value);
  else sessionStorage.removeItem(buildDraftKey(field));
}

export function markClean(form) {
  delete form.dataset.dirty;
  for (const field of form.elements) {
    delete field.dataset.edited;
    if (field.matches(STORED_FIELDS)) sessionStorage.removeItem(buildDraftKey(field));
  }
}

delegateEvent("input", "form :is(input, select, textarea)", markEdited);
delegateEvent("reset", "form", markClean);
delegateEvent("submit", "#sign-out", () => sessionStorage.clear());

onPageRender(() => {
  for (const field of document.querySelectorAll(`${STORED_FIELDS}:not([data-edited])`)) {
    const draft = sessionStorage.getItem(buildDraftKey(field));
    if (draft === null) continue;
    field.value = draft;
    markEdited(field);
  }
});

addEventListener("beforeunload", (event) => {
  if (showsUnsavedText(document)) event.preventDefault();
});
