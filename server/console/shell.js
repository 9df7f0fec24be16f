// The frame around a signed-in session: tabs, the state of the connection, and the view that the address names.

import { connection, explain, may } from "./api.js";
import { fill, h } from "./dom.js";
import { inbox, onInbox, watchInbox } from "./inbox.js";
import { listenForShortcuts, shortcutsDialog } from "./keyboard.js";
import { label } from "./text.js";
import { views } from "./views.js";
import { empty, link, toasts } from "./widgets.js";

/** @import {Caller, View} from "./types.js" */

// An id goes into the path of a request, so it may be nothing but an id.
const ADDRESS = /^#\/([a-z-]+)(?:\/([0-9a-f-]{36}))?\/?(?:\?(.*))?$/i;

/** @param {AbortSignal} signal */
function connectionState(signal) {
  const light = h("span", { class: "light" }, "Live");
  const banner = h("p", { class: "notice bad banner", role: "alert", hidden: true });
  let outage = "";
  const show = () => {
    const trouble = outage || (inbox.error ? `Requests are not arriving. ${explain(inbox.error)}` : "");
    const words = trouble && `${trouble} What you see may be out of date. Trying again…`;
    if (banner.textContent === words) return;
    banner.hidden = !words;
    banner.textContent = words;
    light.textContent = outage ? "Offline" : trouble ? "Stalled" : "Live";
    light.classList.toggle("away", !!trouble);
  };
  const note = (/** @type {Event} */ event) => {
    outage = event instanceof CustomEvent ? event.detail : "";
    show();
  };
  connection.addEventListener("reachable", note, { signal });
  connection.addEventListener("unreachable", note, { signal });
  onInbox(signal, show);
  return { light, banner };
}

/** @param {Caller} caller */
function identity({ tenant, role, subject, name }) {
  const parts = [tenant && [h("strong", {}, tenant), " · "], role, subject && [" for ", label(subject)]];
  return h("span", { class: "identity muted", title: name }, ...parts);
}

/**
 * Shows the view that the address names, until the signal fires.
 * @param {HTMLElement} main
 * @param {Caller} caller
 * @param {View[]} tabs
 * @param {AbortSignal} signal
 */
function visit(main, caller, tabs, signal) {
  if (/^(#\/?)?$/.test(location.hash) && tabs.length) history.replaceState(null, "", `#/${tabs[0].path}`);
  const [, name = "", id = "", search] = ADDRESS.exec(location.hash) ?? [];
  const view = views.find((view) => view.path === name.toLowerCase() + (id && "/:id"));
  const home = tabs.length > 0 && [" ", link(tabs[0].path, `Go to ${tabs[0].title}`)];
  if (view?.allowed(caller))
    fill(main, view.render({ caller, id: id.toLowerCase(), query: new URLSearchParams(search), signal }));
  else if (view || !tabs.length) fill(main, empty("This key may not see that", `Its role is ${caller.role}.`, home));
  else fill(main, empty("There is no such page", "Check the address.", home));
  return view;
}

/**
 * @param {Caller} caller
 * @param {AbortSignal} signal Fires on signing out.
 * @param {() => void} signOut
 */
export function showShell(caller, signal, signOut) {
  const tabs = views.filter((view) => view.key && view.allowed(caller));
  const count = h("span", { class: "count", "aria-live": "polite" });
  const links = tabs.map((tab) => link(tab.path, [tab.title, tab.path === "approvals" && count]));
  const { light, banner } = connectionState(signal);
  const dialog = shortcutsDialog(tabs);
  const main = h("main", { tabindex: "-1" });
  const bar = h(
    "header",
    { class: "bar" },
    h("a", { class: "brand", href: "#/" }, h("img", { src: "console/icon.svg", alt: "" }), "Paddock"),
    h("nav", {}, links),
    light,
    identity(caller),
    h("button", { class: "small hint", "aria-label": "Keyboard shortcuts", click: () => dialog.showModal() }, "?"),
    h("button", { class: "small", click: signOut }, "Sign out"),
  );
  let stay = new AbortController();
  let title = "";

  function showCount() {
    const waiting = inbox.pending?.length ? `${inbox.pending.length}${inbox.more ? "+" : ""}` : "";
    if (count.textContent !== waiting) count.textContent = waiting;
    document.title = `${waiting && `(${waiting}) `}${title}Paddock`;
  }

  function navigate() {
    stay.abort();
    stay = new AbortController();
    const view = visit(main, caller, tabs, AbortSignal.any([signal, stay.signal]));
    tabs.forEach((tab, at) => (links[at].ariaCurrent = view?.path.split("/")[0] === tab.path ? "page" : null));
    title = view ? `${view.title} · ` : "";
    showCount();
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }

  fill(toasts);
  fill(document.body, h("div", { class: "top" }, bar), main, h("div", { class: "messages" }, toasts, banner), dialog);
  if (may(caller, "approval:read")) watchInbox(signal);
  onInbox(signal, showCount);
  listenForShortcuts(tabs, dialog, signal);
  addEventListener("hashchange", navigate, { signal });
  navigate();
}
