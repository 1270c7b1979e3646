// Server requests, toasts, the action queue, and page updates that preserve focus and playback.

const MIN_ADVANCE_DELAY_MS = 450;
const TOAST_DURATION_MS = 6000;
const INITIAL_POLL_INTERVAL_MS = 400;
const MAX_POLL_INTERVAL_MS = 10_000;
const POLL_BACKOFF_FACTOR = 1.3;
const PRESERVED_NODES = "[data-preserve], [data-dirty], dialog[open]";
const csrfToken = document.querySelector("meta[name=csrf]").content;
const basePath = document.querySelector("meta[name=base-path]").content;
const toast = document.getElementById("toast");
const pendingActions = [];
let queueResults = []; // since the queue was last empty; the toast shows all of them
let isBusy = false;
let isReplaying = false;
let postedFields;
let toastTimer;

export const CSRF_HEADERS = { "X-CSRF-Token": csrfToken };
export const NETWORK_ERROR_MESSAGE =
  "The console cannot be reached. Check your connection, and try again.";
/** Matches a field in which the user has typed text that the server has not stored. */
export const UNSAVED_FIELDS = "form[method=post] [data-edited=text]";

export const showsUnsavedText = (root) =>
  [...root.querySelectorAll(UNSAVED_FIELDS)].some((field) => field.checkVisibility());

export const formatCount = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export const sleep = (delayMs) => new Promise((resolve) => setTimeout(resolve, delayMs));

/** Yield whenever a poll is due. Each request is audited, so back off, and pause while hidden. */
export async function* iteratePolls() {
  for (let intervalMs = INITIAL_POLL_INTERVAL_MS; ; intervalMs *= POLL_BACKOFF_FACTOR) {
    await sleep(Math.min(intervalMs, MAX_POLL_INTERVAL_MS));
    if (!document.hidden) yield;
  }
}

export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** Call `handler(element, event)` for each `type` event inside a match of `selector`. */
export function delegateEvent(type, selector, handler) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handler(element, event);
  });
}

export const hasModifierKey = (event) =>
  event.ctrlKey || event.metaKey || event.shiftKey || event.altKey;

/** Call `handler` now, and after each `updatePage`. */
export function onPageRender(handler) {
  document.addEventListener("pageupdate", handler);
  handler();
}

/** Return `url` as a URL object, with the base path if it is one of the console's. */
export function resolveUrl(url) {
  const resolved = new URL(url, location.href);
  if (resolved.origin === location.origin && !resolved.pathname.startsWith(`${basePath}/`)) {
    resolved.pathname = basePath + resolved.pathname;
  }
  return resolved;
}

/** GET `url`, or POST `body` to it. On failure, throw the server's message, status and reason. */
export async function sendRequest(url, body) {
  const options = { method: body ? "POST" : "GET", body, headers: CSRF_HEADERS };
  const response = await fetch(resolveUrl(url), options).catch(() => {
    throw new Error(NETWORK_ERROR_MESSAGE);
  });
  if (response.ok) return response;
  const { message, reason } = await response.json().catch(() => ({}));
  const error = new Error(message ?? `The request failed with status ${response.status}.`);
  throw Object.assign(error, { status: response.status, reason });
}

export const fetchJson = async (url, body) => (await sendRequest(url, body)).json();

export async function fetchDocument(url, body) {
  return new DOMParser().parseFromString(await (await sendRequest(url, body)).text(), "text/html");
}

function showToast(result) {
  queueResults = isBusy ? [...queueResults, result] : [result];
  const hasError = queueResults.some(({ isError }) => isError);
  const { undo_url: undoUrl, sourceUrl } = queueResults.findLast(({ isError }) => !isError) ?? {};
  const createButton = (text, onclick, properties) =>
    createElement("button", { onclick, ...properties }, text);
  const closeToast = () => toast.replaceChildren();
  const messages = queueResults.map(({ message }) => message);
  toast.classList.toggle("bad", hasError);
  toast.replaceChildren(createElement("span", {}, messages.join(" ")));
  if (undoUrl) {
    const undoChange = () => {
      closeToast();
      enqueueAction(() => submitAction(undoUrl, new FormData(), sourceUrl));
    };
    toast.append(createButton("Undo", undoChange, { className: "hint", ariaKeyShortcuts: "u" }));
  }
  toast.append(createButton("Dismiss", closeToast, { className: "quiet" }));
  clearTimeout(toastTimer);
  if (!hasError && !undoUrl) toastTimer = setTimeout(closeToast, TOAST_DURATION_MS);
}

export const showError = ({ message }) => showToast({ message, isError: true });

/** Run `task` after all earlier ones. If it throws, call `onError` and continue with the next. */
export function enqueueAction(task, onError = showError) {
  if (isReplaying) pendingActions.unshift({ task, onError });
  else pendingActions.push({ task, onError });
  if (!isBusy) runPendingActions();
}

async function runPendingActions() {
  isBusy = document.body.ariaBusy = true;
  queueResults = [];
  for (let action; (action = pendingActions.shift()); ) {
    try {
      await action.task();
    } catch (error) {
      await Promise.resolve(error).then(action.onError).catch(showError);
    }
  }
  isBusy = document.body.ariaBusy = false;
}

export const hasRunningAction = () => isBusy;

/** Call `replayInput` after all earlier actions. An action that it enqueues runs next. */
export function deferInput(replayInput) {
  enqueueAction(() => {
    isReplaying = true;
    try {
      replayInput();
    } finally {
      isReplaying = false;
    }
  });
}

/** Return the fields with files, such as a clip, that were posted to get the page at `url`. */
export const getPostedFields = (url = location.href) =>
  resolveUrl(url).search === location.search ? postedFields : undefined;

/**
 * Fetch `url`, which must use the same scripts as this page, and morph the DOM to match it.
 * `onFetched(newDocument)` is called before the DOM and the history entry change.
 */
export async function updatePage(url = location.href, body = getPostedFields(url), onFetched) {
  const newDocument = await fetchDocument(url, body);
  newDocument.querySelector("noscript").remove();
  onFetched?.(newDocument);
  Idiomorph.morph(document.getElementById("page"), newDocument.getElementById("page"), {
    callbacks: {
      beforeNodeMorphed: (node) => !node.matches?.(PRESERVED_NODES),
      beforeNodeRemoved: (node) => !(node instanceof Element && showsUnsavedText(node)),
    },
  });
  postedFields = body;
  history.replaceState(null, "", resolveUrl(url));
  document.dispatchEvent(new Event("pageupdate"));
}

/** POST `body`, then show the response's `redirect_url`, or else `nextUrl`, or else this page. */
export async function submitAction(url, body, nextUrl, onSuccess = () => {}) {
  // Without the delay, a repeated key press could decide a label that nobody has seen.
  const advanceDelay = body.get("next_url") && sleep(MIN_ADVANCE_DELAY_MS);
  const result = { ...(await fetchJson(url, body)), sourceUrl: location.href };
  onSuccess();
  const targetUrl = resolveUrl(result.redirect_url || nextUrl || location.href);
  if (targetUrl.pathname === location.pathname && targetUrl.origin === location.origin) {
    await advanceDelay;
    await updatePage(targetUrl).finally(() => showToast(result));
  } else {
    enqueueAction(() => {
      if (result.message) sessionStorage.pendingToast = JSON.stringify(result);
      location.assign(targetUrl);
    });
  }
}

// On `window`, so that this runs after the handlers that update the page in place.
addEventListener("click", (event) => {
  const link = event.target.closest?.("a[href]:not([download], [target])");
  if (!link || !isBusy || isReplaying || event.defaultPrevented || hasModifierKey(event)) return;
  event.preventDefault();
  const url = link.getAttribute("href");
  // After a failed action the page stays, so that the error remains visible.
  enqueueAction(() => queueResults.some(({ isError }) => isError) || location.assign(url));
});
addEventListener("beforeunload", (event) => {
  if (pendingActions.length) event.preventDefault();
});

if (basePath && csrfToken) localStorage.basePath = basePath; // read by resume.js
if (sessionStorage.pendingToast) {
  showToast(JSON.parse(sessionStorage.pendingToast));
  delete sessionStorage.pendingToast;
}
