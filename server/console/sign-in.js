// The sign-in form.

import { Problem, explain } from "./api.js";
import { fill, h } from "./dom.js";

/**
 * Takes a key as people paste it: with spaces or quotes around it, or as a whole header or line of an env file.
 * @param {string} typed
 */
function cleanKey(typed) {
  const key = typed
    .trim()
    .replace(/^((export\s+)?PADDOCK_\w+=|(authorization:\s*)?bearer\s+)/i, "")
    .replace(/^(["'])(.*)\1$/, "$2");
  if (!key) throw new Error("Paste a key first.");
  if (!/^[!-~]+$/.test(key)) throw new Error("A key has no spaces or special characters. Copy it again.");
  return key;
}

/**
 * @param {(key: string) => Promise<void>} signIn
 * @param {string} message Why the last session ended, if it did so unasked.
 */
export function showSignIn(signIn, message) {
  const input = h("input", { type: "password", autocomplete: "off", "aria-describedby": "problem" });
  const problem = h("p", { id: "problem", class: "notice bad", role: "alert" }, message);
  const button = h("button", { class: "primary" }, "Sign in");
  const submit = async (/** @type {Event} */ event) => {
    event.preventDefault();
    button.disabled = true;
    try {
      await signIn(cleanKey(input.value));
    } catch (error) {
      const refused = error instanceof Problem && error.status === 401;
      problem.textContent = refused
        ? "That key was not accepted. It may be mistyped, expired or revoked."
        : explain(error);
      button.disabled = false;
      input.select();
    }
  };
  const form = h(
    "form",
    { class: "panel stack", submit },
    h("h1", { class: "brand" }, h("img", { src: "console/icon.svg", alt: "" }), "Paddock"),
    h("p", { class: "muted" }, "A tenant's key shows its approvals and sandboxes. The operator's shows the fleet."),
    h("label", {}, "API key", input),
    problem,
    button,
    h(
      "small",
      {},
      "The key stays in this tab. A development stack keeps its keys in its ",
      h("code", {}, "env"),
      " file.",
    ),
  );
  document.title = "Sign in · Paddock";
  fill(document.body, h("main", { class: "sign-in" }, form));
  input.focus();
}
