// Buttons that play a list of excerpts in sequence. At most one audio element plays at a time.

import {
  createElement,
  delegateEvent,
  fetchJson,
  onPageRender,
  resolveUrl,
  sendRequest,
  showError,
} from "./page.js";

const audio = createElement("audio", { id: "clips" });
let playlist = null; // the active `button`, its `data-clips` as `source`, and the remaining `urls`

document.body.append(audio);

function stopPlaylist() {
  if (playlist) playlist.button.ariaPressed = false;
  playlist = null;
  audio.pause();
}

/** Show why `media` failed. A MediaError lacks the server's message, so repeat the request. */
export function reportMediaError(media) {
  if (media === audio) stopPlaylist();
  sendRequest(media.src.replace(/start=.*/, "start=0&end=0.1"))
    .then(() => showError(new Error("The browser could not play this. Try again.")))
    .catch(showError);
}

/** Play `media`. Neither an interruption nor the browser's autoplay policy is reported. */
export function startPlayback(media) {
  media.play().catch(({ name }) => name === "NotAllowedError" && stopPlaylist());
}

function playNextClip() {
  const url = playlist?.urls.shift();
  if (!url) return stopPlaylist();
  audio.src = resolveUrl(url);
  startPlayback(audio);
}

delegateEvent("click", "[data-clips]", async (button) => {
  const wasActive = playlist?.button === button;
  stopPlaylist();
  if (wasActive) return;
  const newPlaylist = (playlist = { button, source: button.dataset.clips });
  button.ariaPressed = true;
  try {
    const clips = JSON.parse(newPlaylist.source);
    newPlaylist.urls = Array.isArray(clips) ? clips : await fetchJson(clips);
    if (playlist === newPlaylist) playNextClip();
  } catch (error) {
    if (playlist === newPlaylist) stopPlaylist();
    showError(error);
  }
});

audio.onended = playNextClip;
audio.onerror = () => reportMediaError(audio);

document.addEventListener(
  "play",
  ({ target }) => {
    if (target !== audio) stopPlaylist();
    for (const other of document.querySelectorAll("audio")) if (other !== target) other.pause();
  },
  { capture: true },
);

onPageRender(() => {
  if (!playlist) return;
  const { button, source } = playlist;
  if (button.isConnected && button.dataset.clips === source) button.ariaPressed = true;
  else stopPlaylist();
});
