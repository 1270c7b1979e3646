// Pickers for lists that are too long to send with the page.

import { createElement, delegateEvent, enqueueAction, fetchDocument } from "./page.js";

// A group of party selects always ends with an empty one.
delegateEvent("change", ".party-selects select:last-child", (select) => {
  if (!select.value) return;
  const emptySelect = select.cloneNode(true);
  emptySelect.value = "";
  select.after(emptySelect);
});

// Any unknown can be given by its number, whether or not the select lists it.
delegateEvent("change", "select:has([data-typed]:checked)", ({ name, ariaLabel, value }, event) => {
  const properties = { name, ariaLabel, value, pattern: `${value}\\d+`, title: `${value}12` };
  const input = createElement("input", properties);
  event.target.replaceWith(input);
  input.focus();
  input.setSelectionRange(value.length, value.length);
});

// Replace the button with the next page of voices, without those that are listed already.
delegateEvent("click", "[data-more-voices]", (button) => {
  const { form } = button;
  form.dataset.dirty = "";
  button.disabled = true;
  enqueueAction(async () => {
    const request = fetchDocument(button.dataset.moreVoices);
    const { body } = await request.finally(() => (button.disabled = false));
    const listedNames = new Set([...form.querySelectorAll("[name=voice]")].map(({ value }) => value));
    const rows = [...body.children].filter(
      (row) => !listedNames.has(row.querySelector("[name=voice]")?.value),
    );
    button.replaceWith(...rows);
    rows[0]?.querySelector("input")?.focus();
  });
});
