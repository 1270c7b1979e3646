// Behavior shared by all pages: links, table labels and progress polling.

import "./actions.js";
import "./clips.js";
import "./filters.js";
import "./pickers.js";
import "./shortcuts.js";
import {
  delegateEvent,
  enqueueAction,
  fetchJson,
  getPostedFields,
  hasModifierKey,
  iteratePolls,
  onPageRender,
  showError,
  updatePage,
} from "./page.js";

delegateEvent("click", "[data-print]", () => print());
delegateEvent("click", "[data-back]", () => history.back());
delegateEvent("click", "a[data-in-place]", (link, event) => {
  if (hasModifierKey(event)) return;
  event.preventDefault();
  const { href } = link;
  enqueueAction(() => updatePage(href));
});

// At phone width a table has no header row, so base.css shows each heading beside its cell.
onPageRender(() => {
  for (const table of document.querySelectorAll("table:has(thead)")) {
    const headings = [...table.tHead.rows[0].cells].map((cell) =>
      cell.querySelector(".visually-hidden") ? "" : cell.textContent.trim(),
    );
    for (const cell of table.querySelectorAll(":scope > tbody > tr > td")) {
      cell.dataset.heading = (cell.textContent.trim() && headings[cell.cellIndex]) || "";
    }
  }
});

/** Poll while the case has jobs, and then show their results. */
async function pollProgress() {
  const getNotice = () => document.getElementById("progress-notice");
  if (!getNotice()) return;
  for await (const _ of iteratePolls()) {
    const notice = getNotice();
    if (!notice) return;
    try {
      const { idle, pending } = await fetchJson(notice.dataset.progress);
      notice.querySelector("[data-pending]")?.replaceChildren(pending.toLocaleString("en"));
      if (!idle) continue;
      if (document.querySelector("[data-no-refresh]") || getPostedFields()) notice.remove();
      else await new Promise((resolve, reject) => enqueueAction(() => updatePage().then(resolve), reject));
    } catch (error) {
      const isClientError = error.status < 500; // a network error has no status, and is retried
      if (isClientError) return showError(error);
    }
  }
}

let isPolling = false;
onPageRender(async () => {
  if (isPolling) return;
  isPolling = true;
  await pollProgress();
  isPolling = false;
});
