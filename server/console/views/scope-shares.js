// A scope's previews and file links: making one, opening or copying it, and ending it.

import { call, explain, may } from "../api.js";
import { fill, h } from "../dom.js";
import { listing } from "../listing.js";
import { ownerHeaders } from "../owner.js";
import { label, size } from "../text.js";
import { until } from "../time.js";
import { actionButton, badge, dangerButton, empty, section, toast } from "../widgets.js";

/** @import {Child, Link, Preview, ScopeVisit} from "../types.js" */

const LIFETIMES = { 3600: "An hour", 86400: "A day", 604800: "A week" };

/** @param {Record<string, string>} choices */
const menu = (choices) => h("select", {}, Object.entries(choices).map(([value, words]) => h("option", { value }, words)));

/** @param {string} url */
const copyButton = (url) =>
  actionButton("Copy URL", async () => {
    if (!navigator.clipboard) throw new Error("The browser allows copying only over HTTPS. Read the URL with the CLI.");
    await navigator.clipboard.writeText(url);
    return "Copied the URL. Anybody who has it can use it.";
  });

/**
 * @template {Preview | Link} Share
 * @param {ScopeVisit} visit
 * @param {object} kind
 * @param {"preview" | "link"} kind.noun
 * @param {string} kind.title
 * @param {string} kind.advice For an empty list.
 * @param {Record<string, (share: Share) => Child>} kind.columns
 * @param {(share: Share) => string | null} kind.opener The words of a link to its URL, if a browser can use that.
 * @param {Record<string, HTMLElement>} kind.fields
 * @param {() => object} kind.body What those fields say.
 */
function shares(visit, { noun, title, advice, columns, opener, fields, body }) {
  const { id, caller, signal } = visit;
  const writes = may(caller, "share:write");

  /** @param {Share} share */
  function actions(share) {
    const end = () => call(`${noun}s/${share.id}`, { method: "DELETE" }).then(() => `Ended the ${noun}.`).finally(rows.refresh);
    const words = opener(share);
    return h(
      "div",
      { class: "buttons" },
      share.url && words && h("a", { href: share.url, target: "_blank", rel: "noopener noreferrer" }, words),
      share.url && copyButton(share.url),
      dangerButton(`End ${noun}`, `End this ${noun}? Its URL stops working at once.`, end),
    );
  }

  const rows = listing(signal, {
    path: `scopes/${id}/${noun}s`,
    name: `${noun}s`,
    limit: 10,
    none: empty(`No ${title.toLowerCase()}`, advice),
    columns: { ...columns, Ends: (/** @type {Share} */ share) => until(share.expires_at), ...(writes && { Action: actions }) },
  });

  const slot = h("div");
  const lifetime = menu(LIFETIMES);
  const refusal = h("p", { class: "notice bad", role: "alert" });
  const maker = h("button", { class: "primary" }, `Make ${noun}`);
  const close = () => {
    fill(slot);
    fill(refusal);
    start.hidden = false;
    start.focus();
  };
  const submit = async (/** @type {Event} */ event) => {
    event.preventDefault();
    maker.disabled = true;
    try {
      const wanted = { ...body(), expires_seconds: Number(lifetime.value) };
      await call(`scopes/${id}/${noun}s`, { method: "POST", body: wanted, headers: ownerHeaders(caller, visit.scope) });
      toast("good", `Made the ${noun}.`);
      close();
      rows.reload();
    } catch (error) {
      fill(refusal, label(explain(error)));
    }
    maker.disabled = false;
  };
  const form = h(
    "form",
    { class: "panel stack editor", submit },
    h("div", { class: "fields" }, Object.entries({ ...fields, Lasts: lifetime }).map(([name, field]) => h("label", {}, name, field))),
    h("div", { class: "buttons" }, maker, h("button", { type: "button", click: close }, "Cancel")),
    refusal,
  );
  const open = () => {
    fill(slot, form);
    start.hidden = true;
    form.querySelector("input")?.focus();
  };
  const start = h("button", { type: "button", class: "small", click: open }, `New ${noun}`);
  return section([title, writes && may(caller, "sandbox:execute") && start], slot, rows.element);
}

/** @param {ScopeVisit} visit */
export function previews(visit) {
  const port = h("input", { type: "number", min: "1", max: "65535", required: true, placeholder: "5173" });
  const audience = menu({ private: "Whoever has its URL", public: "Anybody who knows its host" });
  return shares(visit, {
    noun: "preview",
    title: "Previews",
    advice: "A preview lets a browser open a web app that runs in the sandbox.",
    columns: {
      Port: (/** @type {Preview} */ preview) => String(preview.port),
      Access: (preview) => (preview.public ? badge("public", "warn") : badge("private")),
    },
    opener: () => "Open",
    fields: { Port: port, "Open to": audience },
    body: () => ({ port: Number(port.value), public: audience.value === "public" }),
  });
}

/** @param {ScopeVisit} visit */
export function links(visit) {
  const path = h("input", { required: true, spellcheck: "false", autocapitalize: "off", placeholder: "/workspace/report.pdf" });
  const method = menu({ GET: "Download", PUT: "Upload" });
  return shares(visit, {
    noun: "link",
    title: "File links",
    advice: "A link lets somebody with no key download or upload one file.",
    columns: {
      File: (/** @type {Link} */ link) => h("code", {}, label(link.path)),
      Allows: ({ max_bytes }) => (max_bytes === null ? "download" : `upload of up to ${size(max_bytes)}`),
    },
    opener: (link) => (link.method === "GET" ? "Download" : null),
    fields: { File: path, Allows: method },
    body: () => ({ path: path.value.trim(), method: method.value }),
  });
}
