// Sends the upload dialog's files, and reports each one's outcome once it has been analyzed.

import {
  CSRF_HEADERS,
  NETWORK_ERROR_MESSAGE,
  createElement,
  enqueueAction,
  fetchJson,
  formatCount,
  iteratePolls,
  resolveUrl,
  showError,
  updatePage,
} from "./page.js";

const CONCURRENT_UPLOAD_COUNT = 3;
const OUTCOME_LABELS = {
  pending: "stored and waiting for analysis",
  unchanged: "there already",
  held: "held for a supervisor",
  duplicate: "identical to another recording",
};

const dialog = document.getElementById("upload");
const progressBar = dialog.querySelector("progress");
const summary = dialog.querySelector("#upload-results .summary");
const messageList = dialog.querySelector("#upload-results .upload-messages");
const queuedUploads = [];
// Each has `file` and `outcome`. Until its analysis ends, it also has its resource's `pendingName`.
let results = [];
let uploadCount = 0;
let sentCount = 0;
let workerCount = 0;
let isPolling = false;

const listPendingResults = () => results.filter(({ pendingName }) => pendingName);
const appendMessage = (text, className) =>
  messageList.append(createElement("li", { className }, text));

/** Send one request with XMLHttpRequest, since `fetch` does not report upload progress. */
function sendUpload({ method, url, body, size }, onProgress) {
  return new Promise((resolve) => {
    const request = Object.assign(new XMLHttpRequest(), { responseType: "json" });
    request.open(method, resolveUrl(url));
    for (const header of Object.entries(CSRF_HEADERS)) request.setRequestHeader(...header);
    request.upload.onprogress = ({ loaded }) => onProgress(Math.min(loaded, size));
    request.onloadend = () => {
      const { status, response } = request;
      const message = status ? `Refused with status ${status}.` : NETWORK_ERROR_MESSAGE;
      resolve(response ?? { message });
    };
    request.send(body);
  });
}

function renderSummary() {
  if (sentCount < uploadCount) {
    summary.textContent = `Sent ${sentCount} of ${formatCount(uploadCount, "file")}…`;
    return;
  }
  const groups = Map.groupBy(results, ({ outcome, pendingName }) => (pendingName ? "pending" : outcome));
  const outcomeTexts = [...groups].map(
    ([outcome, { length }]) => `${length} ${OUTCOME_LABELS[outcome] ?? outcome}`,
  );
  summary.textContent =
    `${formatCount(results.length, "file")}: ${outcomeTexts.join(", ")}.` +
    (groups.has("failed") ? " It is safe to drop them all again: none is added twice." : "");
}

async function runUploadWorker() {
  workerCount++;
  for (let upload; (upload = queuedUploads.shift()); ) {
    let reportedBytes = 0;
    const onProgress = (sentBytes) => {
      progressBar.value += sentBytes - reportedBytes;
      reportedBytes = sentBytes;
    };
    const response = await sendUpload(upload, onProgress);
    onProgress(upload.size);
    for (const warning of response.warnings ?? []) appendMessage(warning, "warn");
    for (const result of response.results ?? [response]) {
      const { file = upload.name, outcome = "failed", message, pending_name: pendingName } = result;
      results.push({ file, outcome, pendingName });
      if (message) appendMessage(`${file}: ${message}`, outcome === "held" ? "warn" : "bad");
    }
    sentCount++;
    renderSummary();
  }
  if (--workerCount) return;
  if (!dialog.open) dialog.showModal();
  enqueueAction(() => updatePage());
  if (isPolling) return;
  isPolling = true;
  await pollPendingResults().catch(showError);
  isPolling = false;
}

/** A stored file may still be unreadable, so it counts as added only after its analysis. */
async function pollPendingResults() {
  for await (const _ of iteratePolls()) {
    const pendingResults = listPendingResults(); // before the request, which must cover them
    if (!pendingResults.length) return;
    const status = await fetchJson(dialog.dataset.status).catch((error) => {
      if (error.status < 500) throw error; // a network error has no status, and is retried
    });
    if (!status) continue;
    for (const result of pendingResults) {
      const reason = status.failures[result.pendingName];
      if (reason !== undefined) {
        result.outcome = "failed";
        appendMessage(`${result.file}: ${reason}`, "bad");
      } else if (status.pending_names?.includes(result.pendingName) ?? true) continue;
      delete result.pendingName;
    }
    renderSummary();
  }
}

/** Queue `uploads` behind those that are being sent. */
export function sendUploads(uploads) {
  const addedBytes = uploads.reduce((sum, { size }) => sum + size, 0);
  const totalBytes = addedBytes + (uploadCount ? progressBar.max : 0);
  Object.assign(progressBar, { hidden: false, max: totalBytes });
  uploadCount += uploads.length;
  for (const upload of uploads) queuedUploads.push(upload);
  renderSummary();
  while (queuedUploads.length && workerCount < CONCURRENT_UPLOAD_COUNT) runUploadWorker();
}

/** Clear the report of earlier uploads, unless some are still being sent or analyzed. */
export function clearUploadResults() {
  if (workerCount || listPendingResults().length) return;
  results = [];
  uploadCount = sentCount = 0;
  Object.assign(progressBar, { hidden: true, value: 0 });
  summary.replaceChildren();
  messageList.replaceChildren();
}

addEventListener("beforeunload", (event) => {
  if (workerCount) event.preventDefault();
});
