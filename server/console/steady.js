// Keeps a press from landing on a button that has only just come under the pointer or the finger: one that is new, has
// slid there, or was behind a message or a dialog. Such a button shows as disabled for a moment.

const SETTLE_MILLISECONDS = 600;

/** @typedef {{left: number, right: number, top: number, bottom: number}} Box */

/** @type {WeakMap<Element, Box>} Where each button last was on the page. */
const places = new WeakMap();
/** @type {WeakMap<Element, number>} */
const timers = new WeakMap();
/** @type {Box[]} Where the messages last were on the screen. */
let covers = [];
let scrolled = 0;
let pageHeight = 0;
/** @type {{button: Element | null, steady: boolean} | null} How the press that is under way began. */
let press = null;

/** @type {(a: Box, b: Box) => boolean} */
const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;

/** @param {Element} button */
function unsettle(button) {
  clearTimeout(timers.get(button));
  button.ariaDisabled = "true";
  timers.set(
    button,
    setTimeout(() => (button.ariaDisabled = null), SETTLE_MILLISECONDS),
  );
}

/** Call this when something that covered the page has gone. */
export function uncovered() {
  document.querySelectorAll("[data-steady]").forEach(unsettle);
}

function look() {
  const messages = [...document.querySelectorAll(".messages .notice")].map((each) => each.getBoundingClientRect());
  const left = covers.filter((old) => !messages.some((now) => now.top === old.top && now.left === old.left));
  const height = document.documentElement.scrollHeight;
  for (const button of document.querySelectorAll("[data-steady]")) {
    const now = button.getBoundingClientRect();
    const before = places.get(button);
    const place = { left: now.left, right: now.right, top: now.top + scrollY, bottom: now.bottom + scrollY };
    places.set(button, place);
    // The browser scrolls by itself, both to keep a button where it is and when the page gets shorter.
    const reflowed = height !== pageHeight || Math.abs(place.top - (before?.top ?? 0)) > 2;
    const moved =
      !before || Math.abs(now.left - before.left) > 2 || (reflowed && Math.abs(now.top - before.top + scrolled) > 2);
    if (moved || left.some((cover) => overlap(cover, now))) unsettle(button);
  }
  [covers, scrolled, pageHeight] = [messages, scrollY, height];
}

/**
 * Whether a click of the pointer began and ended on this button while it stood still.
 * @param {Element} button It has the attribute `data-steady`.
 */
export function pressedSteady(button) {
  return button.ariaDisabled !== "true" && (!press || (press.button === button && press.steady));
}

/**
 * Whether an element is on the screen from top to bottom, with nothing in front of it.
 * @param {Element} element
 */
export function inSight(element) {
  const { left, right, top, bottom } = element.getBoundingClientRect();
  return [top + 2, bottom - 2].every((y) => element.contains(document.elementFromPoint((left + right) / 2, y)));
}

/** @param {PointerEvent} event */
function begin({ target }) {
  const button = target instanceof Element ? target.closest("[data-steady]") : null;
  press = { button, steady: button?.ariaDisabled !== "true" };
}

new MutationObserver(look).observe(document.body, { childList: true, subtree: true, attributeFilter: ["hidden"] });
new ResizeObserver(look).observe(document.body);
addEventListener("resize", look);
addEventListener("scroll", () => (scrolled = scrollY));
addEventListener("pointerdown", begin, { capture: true });
addEventListener("close", uncovered, { capture: true });
document.addEventListener("visibilitychange", uncovered);
addEventListener("pointercancel", () => (press = null));
addEventListener("click", () => (press = null));
