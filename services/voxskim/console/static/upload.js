// The upload dialog. The server validates the file list and the manifest before any upload.

import { createElement, fetchJson, formatCount } from "./page.js";
import { clearUploadResults, sendUploads } from "./upload_queue.js";

const PLAN_DELAY_MS = 300; // after the last keystroke in an option
const MANIFEST_PATTERN = /^[^.~].*\.(csv|tsv|txt|xlsx?|ods)$/i;
const PATH_SEPARATOR = "//"; // occurs in no path
const TABLE_PATTERN = /\.(csv|tsv|xlsx?|ods)$/i; // a .txt file is a manifest only if chosen
const AUTO_MANIFEST = "//auto";
const FIXED_MANIFEST_OPTION_COUNT = 2;

const dialog = document.getElementById("upload");
const form = dialog.querySelector("form");
const fileInput = form.querySelector("[type=file]");
const manifestSelect = form.querySelector("#manifest");
const summary = form.querySelector("#upload-plan .summary");
const messageList = form.querySelector("#upload-plan .upload-messages");
const addButton = form.querySelector(".primary");
const filesByPath = new Map();
let plannedUploads = [];
let latestPlanId = 0;
let planTimer;

const appendMessage = (text, className) =>
  messageList.append(createElement("li", { className }, text));

function clearFiles() {
  filesByPath.clear();
  latestPlanId++;
  manifestSelect.length = FIXED_MANIFEST_OPTION_COUNT;
  form.reset(); // the date order and the other options describe one delivery, not the next
  addButton.disabled = manifestSelect.closest(".pair").hidden = true;
  summary.replaceChildren();
  messageList.replaceChildren();
}

/** Yield [path, File] for each file under the FileSystemEntry `entry`. */
async function* walkEntry(entry) {
  if (entry.isFile) {
    const file = await new Promise((resolve, reject) => entry.file(resolve, reject));
    yield [entry.fullPath.slice(1), file];
    return;
  }
  const reader = entry.createReader();
  const readBatch = () => new Promise((resolve, reject) => reader.readEntries(resolve, reject));
  for (let batch; (batch = await readBatch()).length; ) {
    for (const child of batch) yield* walkEntry(child);
  }
}

/** Add `newFiles`, a list of [path, File], and offer the tables among them as manifests. */
async function addFiles(newFiles) {
  if (!dialog.open) dialog.showModal();
  clearUploadResults();
  for (const [path, file] of newFiles) {
    const isManifest = MANIFEST_PATTERN.test(file.name);
    const existing = filesByPath.get(path);
    if (isManifest && !existing && !manifestSelect.disabled) {
      manifestSelect.add(new Option(path, path));
    }
    // A changed manifest replaces the old one, but different audio files with one path both stay.
    const isDifferent =
      existing && (existing.size !== file.size || existing.lastModified !== file.lastModified);
    filesByPath.set(isDifferent && !isManifest ? `${filesByPath.size}/${path}` : path, file);
  }
  const [[firstPath] = []] = newFiles;
  const isLoneText = newFiles.length === 1 && /\.txt$/i.test(firstPath);
  if (isLoneText && !manifestSelect.disabled) manifestSelect.value = firstPath;
  await requestPlan();
}

/** Return the options and the manifests, with which the server reads the delivery. */
function buildDeliveryFields() {
  const fields = new FormData(form);
  const isAuto = manifestSelect.value === AUTO_MANIFEST;
  fields.set("manifest_mode", isAuto ? "auto" : "chosen");
  for (const { value: path } of [...manifestSelect.options].slice(FIXED_MANIFEST_OPTION_COUNT)) {
    const isIncluded = isAuto ? TABLE_PATTERN.test(path) : path === manifestSelect.value;
    if (isIncluded) fields.append("manifest", filesByPath.get(path), path);
  }
  return fields;
}

async function requestPlan() {
  const planId = ++latestPlanId;
  const candidates = [...filesByPath];
  const fields = buildDeliveryFields();
  fields.set("paths", candidates.map(([path]) => path).join(PATH_SEPARATOR));
  for (const [index, [, file]] of candidates.entries()) {
    if (!file.size) fields.append("empty", index);
  }
  addButton.disabled = true;
  manifestSelect.closest(".pair").hidden = manifestSelect.disabled;
  summary.textContent = "Checking…";
  const plan = await fetchJson(dialog.dataset.plan, fields).catch((error) => error);
  if (planId !== latestPlanId) return;
  messageList.replaceChildren();
  if (plan instanceof Error) {
    summary.textContent = "Nothing is added yet. Correct this, and drop the files again.";
    return appendMessage(plan.message, "bad");
  }
  plannedUploads = [
    ...plan.files.map((upload) => prepareRecording(upload, candidates)),
    ...plan.archives.map((index) => prepareArchive(...candidates[index])),
  ];
  const pairCount = plan.files.filter((upload) => "secondLegIndex" in upload).length;
  const skippedCount =
    candidates.length - plannedUploads.length - pairCount - plan.manifests.length;
  const counts = [
    (plan.files.length || !plan.archives.length) && formatCount(plan.files.length, "file"),
    plan.archives.length && formatCount(plan.archives.length, "archive"),
  ];
  const manifestText =
    plan.manifests.length === 1
      ? `${plan.manifests[0]} describes`
      : `${plan.manifests.length} manifests describe`;
  summary.textContent =
    `${counts.filter(Boolean).join(" and ")} to add.` +
    (plan.manifests.length && plan.files.length ? ` ${manifestText} ${plan.matched} of them.` : "") +
    (pairCount ? ` Joined with a second leg: ${formatCount(pairCount, "file")}.` : "") +
    (plan.untimed && !manifestSelect.disabled ? ` Without a time: ${plan.untimed}.` : "") +
    (skippedCount ? ` Left out as not audio: ${formatCount(skippedCount, "file")}.` : "");
  for (const warning of plan.warnings) appendMessage(warning, "warn");
  addButton.disabled = !plannedUploads.length;
  if (!document.activeElement.closest("#upload details")) addButton.focus();
}

/** Return the request for one recording. Its second leg follows the first in the body. */
function prepareRecording({ index, secondLegIndex, query }, candidates) {
  const [file, secondLeg] = [index, secondLegIndex].map((i) => candidates[i]?.[1]);
  const body = secondLeg ? new Blob([file, secondLeg]) : file;
  const legQuery = secondLeg ? `&second_leg_bytes=${secondLeg.size}` : "";
  const url = `${dialog.dataset.target}?${query}${legQuery}`;
  return { name: file.name, size: body.size, method: "PUT", url, body };
}

function prepareArchive(path, file) {
  const body = buildDeliveryFields();
  body.set("archive", file, path);
  const url = `${dialog.dataset.plan}/archive`;
  return { name: file.name, size: file.size, method: "POST", url, body };
}

fileInput.onchange = () => {
  addFiles([...fileInput.files].map((file) => [file.name, file]));
  fileInput.value = "";
};
form.oninput = ({ target }) => {
  if (target === fileInput || !filesByPath.size) return;
  addButton.disabled = true; // until the plan has the new options
  latestPlanId++;
  clearTimeout(planTimer);
  planTimer = setTimeout(() => filesByPath.size && requestPlan(), PLAN_DELAY_MS);
};
form.onsubmit = (event) => {
  event.preventDefault();
  const uploads = plannedUploads;
  clearFiles();
  sendUploads(uploads);
};
// Unlike Close, Escape keeps the files and the typed options.
dialog.querySelector("[data-closes]").onclick = clearFiles;
dialog.onclose = clearUploadResults;

/** Return whether `event` drags files that no file input, such as the clip's, has accepted. */
const isUploadDrag = (event) =>
  event.dataTransfer.types.includes("Files") && !event.defaultPrevented;

// On `window`, so that these run after the handlers of file inputs. The dialog opens only on a
// drop, because it would cover those inputs.
window.ondragenter = window.ondragover = (event) => {
  document.body.classList.toggle("drop-target", isUploadDrag(event));
  if (isUploadDrag(event)) event.preventDefault();
};
window.ondragleave = () => document.body.classList.remove("drop-target");
window.ondrop = async (event) => {
  document.body.classList.remove("drop-target");
  if (!isUploadDrag(event)) return;
  event.preventDefault();
  if (!dialog.open) dialog.showModal();
  const items = [...event.dataTransfer.items].filter(({ kind }) => kind === "file");
  const droppedFiles = [];
  try {
    for (const [entry, file] of items.map((item) => [item.webkitGetAsEntry(), item.getAsFile()])) {
      if (entry?.isDirectory) for await (const pair of walkEntry(entry)) droppedFiles.push(pair);
      else droppedFiles.push([file.name, file]);
    }
  } catch (error) {
    return appendMessage(`The folder cannot be read. ${error.message}`, "bad");
  }
  addFiles(droppedFiles);
};
