// The review queue: move focus to each new voice, and play it if autoplay is on.

const getDisplayedVoice = () => document.getElementById("current")?.dataset.voice;
let previousVoice = getDisplayedVoice();

document.addEventListener("pageupdate", () => {
  if (previousVoice === getDisplayedVoice()) return;
  previousVoice = getDisplayedVoice();
  // Otherwise Space would activate the last button again, for the new voice.
  document.getElementById("main").focus({ preventScroll: true });
  document.querySelector(".queue [aria-current]")?.scrollIntoView({ block: "nearest" });
  if (document.querySelector("#autoplay :checked")) document.querySelector(".play-voice").click();
});
