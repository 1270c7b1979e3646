// The recording player: transport controls, one lane for each voice, solo and silence skipping.

import { reportMediaError, startPlayback } from "./clips.js";
import { delegateEvent, onPageRender, resolveUrl, showError } from "./page.js";
import "./transcript.js";
import { WaveformSelection, createWaveform, drawAxis, formatTime } from "./waveform.js";

const MIN_SKIPPED_GAP_SECONDS = 0.6; // skipping a shorter gap would fragment a sentence
const MAX_PIXELS_PER_SECOND = 120;
const CLICK_TOLERANCE_PIXELS = 4;
const SEEK_STEP_SECONDS = 5;
const SEEK_TOLERANCE_SECONDS = 0.05;
const PLAYBACK_CHECK_INTERVAL_MS = 25;
const getById = (id) => document.getElementById(id);
const listLanes = () => [...document.querySelectorAll(".track svg")];

/** Return the turns of `lanes` as [start, end] in seconds, sorted by start. */
function getTurns(lanes) {
  const getExtent = (rect) => ["x", "width"].map((name) => Number(rect.getAttribute(name)));
  const extents = lanes.flatMap((lane) => [...lane.children].map(getExtent));
  return extents.map(([x, width]) => [x, x + width]).sort((a, b) => a[0] - b[0]);
}

function mergeAdjacentTurns(turns) {
  const ranges = [];
  for (const [start, end] of turns) {
    const last = ranges.at(-1);
    if (last && start - last[1] < MIN_SKIPPED_GAP_SECONDS) last[1] = Math.max(last[1], end);
    else ranges.push([start, end]);
  }
  return ranges;
}

/** Return the time `offset` seconds from `time`, counting only the time within `ranges`. */
function moveWithinRanges(ranges, time, offset) {
  const getLength = (start, end) => Math.max(end - start, 0);
  let position = offset;
  for (const [start, end] of ranges) position += getLength(start, Math.min(end, time));
  for (const [start, end] of ranges) {
    if (position < end - start) return start + Math.max(position, 0);
    position -= end - start;
  }
  return ranges.at(-1)[1];
}

function initializePlayer(root) {
  const audio = root.querySelector("audio");
  const duration = Number(root.dataset.seconds);
  let waveform, selection, playbackTimer;
  let visibleRange = [0, duration];
  let soloLaneIndex = null;
  let playbackRanges = null; // null plays the whole recording
  let stopTime = null;

  const getAudibleTurns = () =>
    getTurns(soloLaneIndex === null ? listLanes() : [listLanes()[soloLaneIndex]]);
  const getCurrentTime = () => waveform?.getCurrentTime() ?? audio.currentTime;

  function seekTo(time) {
    const clampedTime = Math.min(Math.max(time, 0), duration);
    if (waveform) waveform.setTime(clampedTime);
    else audio.currentTime = clampedTime;
    stopTime = null;
    drawPlayhead();
  }

  function seekBy(offsetSeconds) {
    const ranges = playbackRanges?.length ? playbackRanges : [[0, duration]];
    seekTo(moveWithinRanges(ranges, getCurrentTime(), offsetSeconds));
  }

  /** Audio requests are audited, so audio is loaded on demand. A seek must await the result. */
  function loadAudio() {
    audio.preload = "auto";
    audio.load();
    return new Promise((resolve) => (audio.oncanplay = resolve));
  }

  async function playRange(start = getCurrentTime(), end = null) {
    if (audio.error || audio.readyState === audio.HAVE_NOTHING) await loadAudio();
    if (end === null && start >= (playbackRanges?.at(-1)?.[1] ?? duration)) start = 0;
    seekTo(start);
    stopTime = end;
    enforcePlaybackRanges();
    startPlayback(audio);
  }

  function playFromTurn(turn) {
    if (turn) playRange(turn[0]);
  }

  function enforcePlaybackRanges() {
    const time = getCurrentTime();
    if (stopTime !== null) {
      if (time >= stopTime) audio.pause();
    } else if (playbackRanges?.length) {
      const range = playbackRanges.find(([, end]) => end > time);
      if (!range) audio.pause();
      else if (range[0] - time > SEEK_TOLERANCE_SECONDS) seekTo(range[0]);
    }
    drawPlayhead();
  }

  function drawPlayhead() {
    const [start, end] = visibleRange;
    getById("time").textContent = formatTime(getCurrentTime());
    root.style.setProperty("--playhead", (getCurrentTime() - start) / (end - start));
    document.dispatchEvent(new CustomEvent("playhead", { detail: getCurrentTime() }));
  }

  function drawLanes() {
    const [start, end] = visibleRange;
    for (const [index, lane] of listLanes().entries()) {
      lane.setAttribute("viewBox", `${start} 0 ${end - start} 1`);
      lane.classList.toggle("silenced", soloLaneIndex !== null && soloLaneIndex !== index);
      root.querySelector(`[data-solo="${index}"]`).ariaPressed = soloLaneIndex === index;
    }
    drawAxis(getById("axis"), visibleRange);
    drawPlayhead();
  }

  function updatePlaybackRanges() {
    if (soloLaneIndex >= listLanes().length) soloLaneIndex = null; // a correction deleted its voice
    const isRestricted = soloLaneIndex !== null || getById("skip").checked;
    playbackRanges = isRestricted ? mergeAdjacentTurns(getAudibleTurns()) : null;
    drawLanes();
  }

  function updateVisibleRange() {
    const secondsPerPixel = duration / waveform.getWrapper().clientWidth;
    const toTime = (x) => (waveform.getScroll() + x) * secondsPerPixel;
    visibleRange = [toTime(0), toTime(waveform.getWidth())];
    drawLanes();
  }

  function zoomBy(factor) {
    if (!waveform) return;
    const pixelsPerSecond = (factor * waveform.getWrapper().clientWidth) / duration;
    waveform.zoom(Math.min(pixelsPerSecond, MAX_PIXELS_PER_SECOND));
  }

  const commands = {
    togglePlayback: () => (audio.paused ? playRange() : audio.pause()),
    seekBackward: () => seekBy(-SEEK_STEP_SECONDS),
    seekForward: () => seekBy(SEEK_STEP_SECONDS),
    playPreviousTurn: () =>
      playFromTurn(getAudibleTurns().findLast(([start]) => start < getCurrentTime() - 1)),
    playNextTurn: () =>
      playFromTurn(
        getAudibleTurns().find(([start]) => start > getCurrentTime() + SEEK_TOLERANCE_SECONDS),
      ),
    zoomIn: () => zoomBy(3),
    zoomOut: () => zoomBy(1 / 3),
    setSelectionStart: () => selection?.setEdge("start", getCurrentTime()),
    setSelectionEnd: () => selection?.setEdge("end", getCurrentTime()),
    playSelection: () => playRange(...selection.range),
    clearSelection: () => selection.clear(),
  };
  delegateEvent("click", "[data-command]", (button) => commands[button.dataset.command]());
  delegateEvent("click", "[data-solo]", (button) => {
    const index = Number(button.dataset.solo);
    soloLaneIndex = soloLaneIndex === index ? null : index;
    updatePlaybackRanges();
    if (soloLaneIndex !== null) playRange();
  });
  delegateEvent("click", ".track", (track, event) => {
    // In a long recording a turn can be narrower than a pixel, so accept a nearby click.
    const bounds = track.getBoundingClientRect();
    const secondsPerPixel = (visibleRange[1] - visibleRange[0]) / bounds.width;
    const time = visibleRange[0] + (event.clientX - bounds.left) * secondsPerPixel;
    const getDistance = ([start, end]) => Math.max(start - time, time - end, 0) / secondsPerPixel;
    const [turn] = getTurns([track.firstElementChild]).sort(
      (a, b) => getDistance(a) - getDistance(b),
    );
    if (turn && getDistance(turn) < CLICK_TOLERANCE_PIXELS) playRange(...turn);
    else seekTo(time);
  });
  // With an end, playback ignores the solo and the skipping of silence.
  document.addEventListener("playfrom", ({ detail }) => playRange(detail, duration));
  delegateEvent("change", "#skip", updatePlaybackRanges);
  delegateEvent("change", "#speed", ({ value }) => {
    audio.playbackRate = audio.defaultPlaybackRate = value;
  });
  delegateEvent("change", "#channel", ({ value }) => {
    const [time, wasPaused] = [getCurrentTime(), audio.paused];
    audio.src = resolveUrl(root.dataset.audio + (value && `&channel=${value}`));
    if (getById("selection")) getById("selection").elements.channel.value = value;
    if (wasPaused) seekTo(time);
    else playRange(time);
  });

  // Use a timer, since `timeupdate` is too coarse and animation frames stop in a hidden tab.
  audio.onplay = audio.onpause = audio.onemptied = () => {
    clearInterval(playbackTimer);
    if (!audio.paused) playbackTimer = setInterval(enforcePlaybackRanges, PLAYBACK_CHECK_INTERVAL_MS);
    root.querySelector("[data-command=togglePlayback]").ariaPressed = !audio.paused;
  };
  audio.onerror = () => reportMediaError(audio);
  audio.src = resolveUrl(root.dataset.audio);
  onPageRender(updatePlaybackRanges);

  createWaveform(getById("wave"), audio, duration, root.dataset.peaks).then((newWaveform) => {
    waveform = newWaveform;
    if (getById("selection")) selection = new WaveformSelection(waveform, getById("selection"));
    waveform.on("scroll", updateVisibleRange);
    waveform.on("redrawcomplete", updateVisibleRange);
    waveform.on("interaction", seekTo);
    const linkedTime = Number(new URLSearchParams(location.search).get("t")); // of a search's hit
    if (linkedTime > 0 && audio.paused) seekTo(linkedTime);
  }, showError);
}

// The player element is absent until the recording is decoded, so check after each page update.
let isInitialized = false;
onPageRender(() => {
  if (isInitialized || !getById("player")) return;
  isInitialized = true;
  initializePlayer(getById("player"));
});
