// The waveform and its time axis. It is drawn from server-side peaks, so it downloads no audio.

import { createElement, delegateEvent, onPageRender, sendRequest } from "./page.js";
import Regions from "./vendor/wavesurfer/regions.esm.js";
import WaveSurfer from "./vendor/wavesurfer/wavesurfer.esm.js";

const TICK_STEPS_SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200];
const MIN_TICK_SPACING_PIXELS = 70; // fits a label with hours
const SELECTION_STYLE = { color: "rgb(70 130 200 / 0.22)" };

/** Format `seconds` as M:SS, or as H:MM:SS from one hour. */
export function formatTime(seconds) {
  const text = new Date(seconds * 1000).toISOString().slice(11, 19);
  return text.replace(/^00:0?|^0/, "");
}

export function drawAxis(axis, [start, end]) {
  const pixelsPerSecond = axis.clientWidth / (end - start);
  const isWideEnough = (seconds) => seconds * pixelsPerSecond >= MIN_TICK_SPACING_PIXELS;
  const step = TICK_STEPS_SECONDS.find(isWideEnough) ?? end - start;
  const ticks = [];
  for (let time = Math.ceil(start / step) * step; (end - time) * pixelsPerSecond > 40; time += step) {
    ticks.push(createElement("span", {}, formatTime(time)));
    ticks.at(-1).style.left = `${(time - start) * pixelsPerSecond}px`;
  }
  axis.replaceChildren(...ticks);
}

export async function createWaveform(container, media, duration, peaksUrl) {
  const bytes = new Uint8Array(await (await sendRequest(peaksUrl)).arrayBuffer());
  // The square root compresses the range, so that a quiet voice stays visible beside a loud one.
  const peaks = Float32Array.from(bytes, (peak) => Math.sqrt(peak / 255));
  const waveform = WaveSurfer.create({
    container,
    media,
    duration,
    peaks: [peaks],
    height: 84,
    barWidth: 2,
    barGap: 1,
    waveColor: "#97a2b0",
    progressColor: "#5b7fae",
    cursorColor: "#d9480f",
    cspNonce: document.querySelector("meta[name=style-nonce]").content,
  });
  await new Promise((resolve) => waveform.once("ready", resolve));
  return waveform;
}

/**
 * A single selected region of `waveform`. Each `form[data-selection]`, and `form`, is shown while
 * there is a selection, with its inputs `start`, `end` and `channel` and its `output` filled in.
 * The document gets a `rangeselect` event, whose detail is [start, end] or null.
 */
export class WaveformSelection {
  constructor(waveform, form) {
    Object.assign(this, { waveform, form, regions: waveform.registerPlugin(Regions.create()) });
    delegateEvent("change", "#channel", () => this.#updateForms(this.range));
    this.regions.enableDragSelection(SELECTION_STYLE);
    this.regions.on("region-created", (region) => this.#selectRegion(region));
    this.regions.on("region-updated", (region) => this.#selectRegion(region));
    onPageRender(() => this.#updateForms(this.range));
    delegateEvent("reset", "#turn-selection", () => this.clear()); // after a correction is saved
  }

  get range() {
    const [region] = this.regions.getRegions();
    return region && [region.start, region.end];
  }

  /** Move `edge` to `time`. If the edges would cross, move the other to the recording's limit. */
  setEdge(edge, time) {
    const [start, end] = this.range ?? [0, 0];
    const edges =
      edge === "start"
        ? { start: time, end: end > time ? end : this.waveform.getDuration() }
        : { start: start < time ? start : 0, end: time };
    this.regions.addRegion({ ...SELECTION_STYLE, ...edges });
  }

  clear() {
    this.regions.clearRegions();
    this.#updateForms(null);
  }

  #selectRegion(region) {
    for (const other of [...this.regions.getRegions()]) if (other !== region) other.remove();
    this.#updateForms([region.start, region.end]);
  }

  #updateForms(range = null) {
    const [start, end] = range ?? [0, 0];
    const channel = document.getElementById("channel")?.value ?? "";
    const description = `${formatTime(start)}–${formatTime(end)} (${(end - start).toFixed(1)} s)`;
    for (const form of [this.form, ...document.querySelectorAll("form[data-selection]")]) {
      for (const [name, value] of Object.entries({ start, end, channel })) {
        if (form.elements[name]) form.elements[name].value = value;
      }
      form.querySelector("output")?.replaceChildren(description);
      form.hidden = !range;
    }
    document.dispatchEvent(new CustomEvent("rangeselect", { detail: range }));
  }
}
