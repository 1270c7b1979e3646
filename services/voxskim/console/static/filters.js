// Forms without a `method`, which select what the page shows. They are applied in place, so that
// invalid input is reported in the form. The URL holds their text, but not their files.

import { markClean } from "./drafts.js";
import {
  createElement,
  delegateEvent,
  enqueueAction,
  getPostedFields,
  hasModifierKey,
  onPageRender,
  updatePage,
} from "./page.js";

const FILTER_FORMS = "main form:not([method])";
const FILE_MARKER = "attached"; // the query parameter that says that the URL alone is incomplete
const getPageAddress = () => location.pathname + location.search;
let displayedAddress;

function showFormError(form, { message }) {
  const errorElement =
    form.querySelector(".form-error") ??
    form.appendChild(createElement("p", { className: "form-error", role: "alert" }));
  errorElement.replaceChildren(message);
}

/** Put the files of `entries` in the inputs of `form`, and clear its other file inputs. */
function selectFiles(form, entries) {
  for (const input of form.querySelectorAll("[type=file]")) {
    const transfer = new DataTransfer();
    for (const [name, value] of entries) {
      if (name === input.name && value instanceof File) transfer.items.add(value);
    }
    input.files = transfer.files;
  }
}

/** Show the page for `entries`, a list of [name, text or File]. */
async function applyFilter(form, entries) {
  const url = new URL(location.pathname, location.href);
  const textEntries = entries.filter(([name, value]) => !value.name && name !== FILE_MARKER);
  url.search = new URLSearchParams(textEntries);
  let body = null;
  if (entries.some(([, value]) => value.name)) {
    url.searchParams.set(FILE_MARKER, 1);
    body = new FormData();
    for (const entry of entries) body.append(...entry);
  }
  await updatePage(url, body, () => {
    markClean(form);
    form.querySelector(".form-error")?.replaceChildren();
    if (url.search !== location.search) history.pushState(null, "", url);
  });
  selectFiles(form, entries);
  document.getElementById("main").focus({ preventScroll: true }); // so that shortcuts work
  const results = document.getElementById("results");
  const resultsTop = results?.getBoundingClientRect().top;
  if (resultsTop < 0 || resultsTop > innerHeight / 2) results.scrollIntoView();
}

function enqueueFilter(form, entries) {
  enqueueAction(
    () => applyFilter(form, entries),
    (error) => showFormError(form, error),
  );
}

delegateEvent("submit", FILTER_FORMS, (form, event) => {
  event.preventDefault();
  const entries = [...new FormData(form)].filter(([, value]) => value.name ?? value);
  enqueueFilter(form, entries);
});

// A link that varies a search with a clip, such as to its next page, must send the clip again.
delegateEvent("click", "main a[href]", (link, event) => {
  const url = new URL(link.getAttribute("href"), location.href);
  const files = [...(getPostedFields() ?? [])].filter(([, value]) => value.name);
  const isVariation = url.pathname === location.pathname && url.searchParams.has(FILE_MARKER);
  if (!files.length || !isVariation || hasModifierKey(event)) return;
  event.preventDefault();
  enqueueFilter(document.querySelector(FILTER_FORMS), [...url.searchParams, ...files]);
});

// A file that is dropped on a file input's label goes to that input, and not to the upload dialog.
for (const type of ["dragenter", "dragover", "drop"]) {
  delegateEvent(type, `${FILTER_FORMS} label:has([type=file])`, ({ control }, event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    if (type !== "drop") return;
    const transfer = new DataTransfer();
    const files = [...event.dataTransfer.files];
    for (const file of control.multiple ? files : files.slice(0, 1)) transfer.items.add(file);
    control.files = transfer.files;
    control.dispatchEvent(new Event("input", { bubbles: true }));
  });
}

// After Back, a browser would restore values of controls that the page does not apply.
onPageRender(() => {
  displayedAddress = getPageAddress();
  for (const control of document.querySelectorAll("input:not([type=file]), select, textarea")) {
    control.autocomplete = "off";
  }
});
addEventListener("popstate", () => getPageAddress() !== displayedAddress && location.reload());

/** Repeat the URL's search with the files that the browser has restored to `form`, if any. */
function repeatFileSearch(form) {
  const files = [...new FormData(form)].filter(([, value]) => value.name);
  const parameters = new URLSearchParams(location.search);
  if (!parameters.has(FILE_MARKER)) selectFiles(form, []);
  else if (files.length) enqueueFilter(form, [...parameters, ...files]);
}

addEventListener("pageshow", ({ persisted }) => {
  const form = document.querySelector(`${FILTER_FORMS}[role=search]`);
  if (!persisted) return form && repeatFileSearch(form);
  // The back/forward cache has kept a stale page, with any edits of its form.
  const postedFields = getPostedFields();
  if (!postedFields) location.reload();
  else if (form) enqueueFilter(form, [...postedFields]);
});
