// Forms that change something (`method="post"`), and their dialogs.

import {
  UNSAVED_FIELDS,
  delegateEvent,
  enqueueAction,
  showError,
  submitAction,
  updatePage,
} from "./page.js";

const pendingSubmissions = new Set();
const serializeFields = (fields) => new URLSearchParams(fields).toString();

delegateEvent("click", "[data-opens]", (button) =>
  document.getElementById(button.dataset.opens).showModal(),
);
delegateEvent("click", "[data-closes]", (button) => {
  button.closest("form[method=post]")?.reset();
  button.closest("dialog").close();
});

// Escape is easily pressed by accident, so unlike Cancel it keeps typed text.
document.addEventListener(
  "close",
  ({ target: dialog }) => {
    if (!dialog.querySelector(UNSAVED_FIELDS)) dialog.querySelector("form[method=post]")?.reset();
    const errorElement = dialog.querySelector(".form-error");
    if (!errorElement?.textContent) return;
    errorElement.replaceChildren();
    enqueueAction(() => updatePage()); // after a rejected submission, the page may be stale
  },
  { capture: true },
);

// The second click of a double click, however late, must not act on the updated page.
delegateEvent("click", "form[method=post] button", (_, event) => {
  if (event.detail > 1) event.preventDefault();
});

/** Show only the checkboxes of `form` that override a refusal with `reason`. */
function showOverrides(form, reason) {
  for (const label of form.querySelectorAll("[data-overrides]")) {
    label.hidden = label.dataset.overrides !== reason;
    label.control.checked = false;
  }
}
delegateEvent("reset", "form", (form) => showOverrides(form, null));
delegateEvent("input", "form", (form, { target }) => {
  if (!target.closest("[data-overrides]")) showOverrides(form, null);
});

/** Copy the etag, and the visible fields that the user has not edited, from `newForm`. */
function rebaseForm(form, newForm) {
  for (const field of form.querySelectorAll("[name=etag], [name]:not([type=hidden], [data-edited])")) {
    const newField = newForm?.elements.namedItem(field.name);
    if (newField instanceof Element) field.value = newField.value;
  }
}

async function handleRejection(form, error) {
  const dialog = form.closest("dialog[open]");
  let { message } = error;
  // Show the concurrent change. If that fails too, the first error is still the one to report.
  if (error.status === 409 && !dialog) await updatePage().catch(() => {});
  if (error.reason === "ABORTED" && dialog) {
    await updatePage(undefined, undefined, (newDocument) => {
      const newForm = newDocument.getElementById(dialog.id)?.querySelector("form");
      rebaseForm(form, newForm);
      if (newForm) message += " Your input is kept. Submit it again to change the new version.";
    }).catch(() => {});
  }
  showOverrides(form, error.reason);
  const errorElement = form.isConnected && form.querySelector("dialog[open] .form-error");
  if (errorElement) errorElement.replaceChildren(message);
  else showError({ message });
}

delegateEvent("submit", "form[method=post]", (form, event) => {
  event.preventDefault();
  const url = event.submitter?.getAttribute("formaction") ?? form.getAttribute("action");
  const fields = new FormData(form, event.submitter);
  const submission = `${url}?${serializeFields(fields)}`;
  if (pendingSubmissions.has(submission)) return; // a repeated Enter must not add a second note
  pendingSubmissions.add(submission);

  const serializeText = () =>
    JSON.stringify([...form.querySelectorAll(UNSAVED_FIELDS)].map(({ value }) => value));
  const submittedText = serializeText();
  const onSuccess = () => {
    if (serializeText() === submittedText) form.reset(); // keep what was typed meanwhile
    form.querySelector(".form-error")?.replaceChildren();
    form.closest("dialog")?.close();
  };
  enqueueAction(
    () =>
      submitAction(url, fields, fields.get("next_url"), onSuccess).finally(() =>
        pendingSubmissions.delete(submission),
      ),
    (error) => handleRejection(form, error),
  );
});
