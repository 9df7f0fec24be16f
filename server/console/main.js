// Starts the console, and moves it between signed out and signed in.

import { call, connection, explain, mayPass, useKey } from "./api.js";
import { fill, h } from "./dom.js";
import { repeat } from "./live.js";
import { showShell } from "./shell.js";
import { showSignIn } from "./sign-in.js";
import { failure } from "./widgets.js";

// Session storage outlives a reload, but not the tab.
const STORED_KEY = "paddock-key";

let session = new AbortController();

/** @param {string} message */
function signOut(message) {
  session.abort();
  session = new AbortController();
  sessionStorage.removeItem(STORED_KEY);
  useKey("");
  showSignIn(signIn, message);
}

/** @param {string} key */
async function signIn(key) {
  const { signal } = session;
  useKey(key);
  const caller = await call("whoami", { signal });
  sessionStorage.setItem(STORED_KEY, key);
  const rejected = () => signOut("You were signed out: the key has expired or was revoked.");
  connection.addEventListener("rejected", rejected, { signal });
  showShell(caller, signal, () => {
    // The next key may be for other views.
    history.replaceState(null, "", location.pathname);
    signOut("");
  });
}

/**
 * Signs in again after a reload. An outage is no reason to forget the key.
 * @param {string} key
 */
function resume(key) {
  const step = () => signIn(key).then(() => null);
  repeat(session.signal, step, (error) => {
    if (mayPass(error)) fill(document.body, h("main", {}, failure(error)));
    else signOut(`You were signed out. ${explain(error)}`);
  });
}

const stored = sessionStorage.getItem(STORED_KEY);
if (stored) resume(stored);
else showSignIn(signIn, "");
