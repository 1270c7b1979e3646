// Keyboard shortcuts. Each control declares its key in `aria-keyshortcuts`.

import { createElement, deferInput, delegateEvent, hasRunningAction } from "./page.js";

const TEXT_FIELDS = "select, textarea, input:not([type=checkbox])";
const ACTION_CONTROLS = "a, [data-opens], #toast button, form[method=post] button";
const SELECT_KEYS = ["ArrowUp", "ArrowDown", "Home", "End", "Enter", "Escape"];
const enabledCheckbox = document.getElementById("shortcuts-enabled");

enabledCheckbox.checked = localStorage.keys !== "off";
enabledCheckbox.onchange = () => (localStorage.keys = enabledCheckbox.checked ? "on" : "off");

const listShortcutControls = () => [...document.querySelectorAll("[aria-keyshortcuts]")];

const findControl = (shortcutName) =>
  listShortcutControls().find(({ ariaKeyShortcuts }) => ariaKeyShortcuts === shortcutName);
const getLabel = (control) =>
  control.ariaLabel ?? (control.labels?.[0] ?? control).textContent.trim();

/** Return what a submit button acts on, which stays the same when a toggle changes its text. */
const getActionTarget = (control) =>
  control?.form ? `${control.form.getAttribute("action")} ${control.ariaLabel}` : null;

/** Press the key `shortcutName` once earlier actions have updated the page. */
function deferShortcut(shortcutName) {
  const displayedTarget = getActionTarget(findControl(shortcutName));
  deferInput(() => {
    const control = findControl(shortcutName);
    if (document.querySelector("dialog[open]")) return;
    // A verdict must not move on to a label that was not displayed when its key was pressed.
    if (getActionTarget(control) !== displayedTarget) {
      throw new Error(`The key ${shortcutName} came before this page was shown, and did nothing.`);
    }
    control?.click();
  });
}

function getShortcutName({ key, shiftKey }) {
  if (key === " ") return "Space";
  if (!/^[a-z]$/i.test(key)) return key;
  return shiftKey ? `Shift+${key.toUpperCase()}` : key.toLowerCase();
}

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  // A select outside a form, such as the speed, keeps only the keys that change its value.
  const isTextField =
    target.matches(TEXT_FIELDS) && (!target.matches("select:not(form *)") || SELECT_KEYS.includes(key));
  if (key === "Escape" && isTextField && !target.closest("dialog")) return target.blur();
  const isAltGraph = event.getModifierState("AltGraph"); // some layouts need it for [ and ]
  if (event.metaKey || ((event.ctrlKey || event.altKey) && !isAltGraph)) return;
  if (!enabledCheckbox.checked || isTextField || document.querySelector("dialog[open]")) return;
  if (key === " " && target.matches("button, summary, input")) return;

  const name = getShortcutName(event);
  const control = findControl(name);
  // The Undo button of a running action does not exist yet.
  const isDeferred = hasRunningAction() && (control?.matches(ACTION_CONTROLS) ?? name === "u");
  if (control) event.preventDefault();
  if (event.repeat && !key.startsWith("Arrow")) return;
  if (isDeferred) deferShortcut(name);
  else if (control?.matches(TEXT_FIELDS)) control.focus();
  else control?.click();
});

// Remove focus after a pointer click, so that Space plays instead of repeating the click.
delegateEvent("click", "main :is(button, [type=checkbox])", (control, { pointerType }) => {
  if (pointerType && !control.closest("dialog")) control.blur();
});

delegateEvent("click", "[data-opens=shortcuts]", () => {
  const isGlobal = (control) => Boolean(control.closest(".top"));
  const controls = listShortcutControls().sort((a, b) => isGlobal(a) - isGlobal(b));
  const rows = controls.flatMap((control) => [
    createElement("dt", {}, createElement("kbd", {}, control.ariaKeyShortcuts.replace("Arrow", ""))),
    createElement("dd", {}, getLabel(control)),
  ]);
  document.querySelector("dl.shortcuts").replaceChildren(...rows);
});
