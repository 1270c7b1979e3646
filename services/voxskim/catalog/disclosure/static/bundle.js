// Playback and filtering. This is a classic script, because browsers load no modules from file://.
"use strict";

const player = document.querySelector("audio");
const playerStatus = document.getElementById("player-status");

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-play]");
  if (!link || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  playerStatus.textContent = link.dataset.play;
  player.src = link.href; // its fragment, such as #t=12.5, is the start time
  player.play().catch(() => {}); // a later click aborts it, and "error" reports any other failure
});

player?.addEventListener("error", () => {
  playerStatus.textContent = "The audio cannot be loaded. Extract the whole ZIP archive first.";
});

document.getElementById("filter")?.addEventListener("input", ({ target }) => {
  const words = target.value.toLowerCase().split(/\s+/);
  for (const row of document.querySelectorAll("#recordings tbody tr")) {
    const text = row.textContent.toLowerCase();
    row.hidden = !words.every((word) => text.includes(word));
  }
});
