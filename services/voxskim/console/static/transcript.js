// The transcript beside the player: it follows playback, plays words and takes corrections.

import { UNSAVED_FIELDS, createElement, delegateEvent, onPageRender, sendRequest } from "./page.js";

const INITIAL_POLL_INTERVAL_MS = 1000;
const MAX_POLL_INTERVAL_MS = 30_000; // each read of a transcript is audited
const POLL_BACKOFF_FACTOR = 1.5;
const WORD_LEAD_SECONDS = 0.1; // word times are approximate, so playback starts slightly early
const WORD_HOLD_SECONDS = 0.5; // a word stays current through a short pause
const MANUAL_SCROLL_HOLD_MS = 4000;
const getById = (id) => document.getElementById(id);
const getStart = (word) => Number(word.dataset.start);
const getVoiceId = (word) => word.closest(".segment").dataset.voice;
const getEtag = () => getById("transcript-header")?.dataset.etag;

// After a concurrent change the editor keeps its text, for the words that are selected next.
const hasUnsavedCorrection = () => Boolean(getById("word-editor").querySelector(UNSAVED_FIELDS));

let words = []; // in document order
let wordsByStart = [];
let playbackTime = 0;
let currentWord = null; // at the playhead
let cursorWord = null; // the last one focused
let anchorWord = null; // the other end of the selection
let lastManualScrollTime = -Infinity;
let pollTimer;
let requestCount = 0;

async function loadTranscript(pollIntervalMs = INITIAL_POLL_INTERVAL_MS) {
  clearTimeout(pollTimer);
  const root = getById("transcript");
  if (!root) return;
  const url = new URL(root.dataset.url, location.href);
  url.searchParams.set("says", new URLSearchParams(location.search).get("says") ?? "");
  const requestNumber = ++requestCount;
  let isPending;
  try {
    const html = await (await sendRequest(url)).text();
    if (requestNumber !== requestCount) return;
    renderTranscript(html);
    isPending = "pending" in getById("transcript-header").dataset;
  } catch (error) {
    const message = createElement("p", { className: "muted" }, `No transcript. ${error.message}`);
    getById("transcript-panel").replaceChildren(message);
    isPending = !(error.status < 500); // a network error has no status, and is retried
  }
  const nextIntervalMs = Math.min(pollIntervalMs * POLL_BACKOFF_FACTOR, MAX_POLL_INTERVAL_MS);
  const poll = () => {
    if (document.hidden) pollTimer = setTimeout(poll, pollIntervalMs);
    else loadTranscript(nextIntervalMs);
  };
  if (isPending) pollTimer = setTimeout(poll, pollIntervalMs);
}

/** Show `html`. The cursor stays on the first selected word, also if a correction replaced it. */
function renderTranscript(html) {
  const [previousEtag, wasEmpty] = [getEtag(), !words.length];
  const [selected] = listSelectedWords();
  const position = selected && { voiceId: getVoiceId(selected), start: getStart(selected) };
  const hadFocus = getById("transcript").contains(document.activeElement);
  const isEditing = getById("word-editor")?.hidden === false;
  if (isEditing && html.includes(`data-etag="${previousEtag}"`)) return;

  const { body } = new DOMParser().parseFromString(html, "text/html");
  Idiomorph.morph(getById("transcript-panel"), [...body.childNodes], {
    morphStyle: "innerHTML",
    callbacks: { beforeNodeMorphed: (node) => !node.matches?.("dialog[open]") },
  });
  if (isEditing && !hasUnsavedCorrection()) getById("word-editor").hidden = true;
  words = [...document.querySelectorAll("#segments .word")];
  wordsByStart = words.toSorted((a, b) => getStart(a) - getStart(b));
  currentWord = cursorWord = anchorWord = null;
  const isAtPosition = (word) =>
    getVoiceId(word) === position.voiceId && getStart(word) <= position.start;
  const restored = position && words.findLast(isAtPosition);
  if (restored) moveCursor(restored, { takesFocus: hadFocus });
  else if (words.length) words[0].tabIndex = 0;
  followPlayhead();
  const firstHit = words.find((word) => word.matches(".hit"));
  if (wasEmpty && firstHit && !currentWord) scrollToWord(firstHit);
}

function findLastStartedWord() {
  let [low, high] = [0, wordsByStart.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (getStart(wordsByStart[middle]) <= playbackTime + WORD_LEAD_SECONDS + 0.001) low = middle + 1;
    else high = middle;
  }
  return wordsByStart[low - 1];
}

function followPlayhead() {
  const started = findLastStartedWord();
  const isAudible = started && playbackTime < Number(started.dataset.end) + WORD_HOLD_SECONDS;
  const word = isAudible ? started : null;
  if (word === currentWord) return;
  currentWord?.removeAttribute("aria-current");
  currentWord = word;
  word?.setAttribute("aria-current", "true");
  const isUserScrolling = performance.now() < lastManualScrollTime + MANUAL_SCROLL_HOLD_MS;
  if (word && !isUserScrolling && getById("word-editor")?.hidden !== false) scrollToWord(word);
}

/** Scroll only the list of segments: `scrollIntoView` would move the page too. */
function scrollToWord(word) {
  const list = getById("segments");
  const [bounds, listBounds] = [word.getBoundingClientRect(), list.getBoundingClientRect()];
  if (bounds.top < listBounds.top || bounds.bottom > listBounds.bottom - bounds.height) {
    list.scrollTop += bounds.top - listBounds.top - listBounds.height / 3;
  }
}

function listSelectedWords() {
  if (!cursorWord) return [];
  const indices = [anchorWord, cursorWord].map((word) => words.indexOf(word));
  return words.slice(Math.min(...indices), Math.max(...indices) + 1);
}

/** A selection stays within one segment, so that it is consecutive words of one voice. */
function moveCursor(word, { extendsSelection = false, takesFocus = true } = {}) {
  if (!word || (extendsSelection && anchorWord && word.parentNode !== anchorWord.parentNode)) return;
  for (const other of listSelectedWords()) other.classList.remove("selected");
  (cursorWord ?? words[0]).tabIndex = -1;
  cursorWord = word;
  if (!extendsSelection || !anchorWord) anchorWord = word;
  for (const other of listSelectedWords()) other.classList.add("selected");
  word.tabIndex = 0;
  if (takesFocus) word.focus({ preventScroll: true });
  scrollToWord(word);
}

function playWord(word) {
  const detail = Math.max(getStart(word) - WORD_LEAD_SECONDS, 0);
  document.dispatchEvent(new CustomEvent("playfrom", { detail }));
}

function playNextMatch(selector) {
  const matches = words.filter((word) => word.matches(selector));
  const isAfterCursor = (word) =>
    cursorWord?.compareDocumentPosition(word) & Node.DOCUMENT_POSITION_FOLLOWING;
  const word = matches.find(isAfterCursor) ?? matches[0];
  if (!word) return;
  moveCursor(word);
  playWord(word);
}

const commands = {
  focusCurrentWord: () => moveCursor(findLastStartedWord() ?? words[0]),
  playNextHit: () => playNextMatch(".hit"),
  playNextDoubtfulWord: () => playNextMatch(".doubtful"),
  openEditor(isPointerClick) {
    const keepsSelection = isPointerClick || document.activeElement === cursorWord;
    if (!cursorWord || !keepsSelection) commands.focusCurrentWord();
    const selected = listSelectedWords();
    const range = new Range();
    range.setStartBefore(selected[0]);
    range.setEndAfter(selected.at(-1));
    const editor = getById("word-editor");
    const fields = editor.elements;
    fields.voice.value = getVoiceId(selected[0]);
    fields.first_index.value = selected[0].dataset.index;
    fields.word_count.value = selected.length;
    fields.etag.value = getEtag();
    if (!hasUnsavedCorrection()) fields.text.value = range.toString().trim();
    editor.hidden = false;
    getById("player").querySelector("audio").pause();
    fields.text.focus();
    fields.text.select();
  },
  closeEditor() {
    getById("word-editor").reset();
    getById("word-editor").hidden = true;
    cursorWord?.focus({ preventScroll: true });
  },
};

function handleWordKey(word, event) {
  const isRightToLeft = word.parentNode.matches(":dir(rtl)");
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key] * (isRightToLeft ? -1 : 1);
  const segment = word.closest(".segment");
  const neighbor = { ArrowUp: segment.previousElementSibling, ArrowDown: segment.nextElementSibling };
  if (step) moveCursor(words[words.indexOf(word) + step], { extendsSelection: event.shiftKey });
  else if (event.key in neighbor) moveCursor(neighbor[event.key]?.querySelector(".word"));
  else if (event.key === "Enter") playWord(word);
  else if (event.key === "Escape") word.blur();
  else return false;
  return true;
}

// In the capture phase, so that the page's shortcuts do not also seek or remove the focus.
document.addEventListener(
  "keydown",
  (event) => {
    const { target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "Escape" && target.closest("#word-editor")) commands.closeEditor();
    else if (!(target.matches("#segments .word") && handleWordKey(target, event))) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);
delegateEvent("keyup", "#segments .word", (word, { key }) => key === "Tab" && moveCursor(word));
delegateEvent("click", "#segments .word", (word, { shiftKey }) => {
  moveCursor(word, { extendsSelection: shiftKey });
  if (!shiftKey) playWord(word);
});
delegateEvent("click", "[data-transcript-command]", (button, { pointerType }) =>
  commands[button.dataset.transcriptCommand](Boolean(pointerType)),
);
for (const type of ["wheel", "touchmove"]) {
  delegateEvent(type, "#segments", () => (lastManualScrollTime = performance.now()));
}
document.addEventListener("playhead", ({ detail }) => {
  playbackTime = detail;
  followPlayhead();
});
onPageRender(() => loadTranscript());
