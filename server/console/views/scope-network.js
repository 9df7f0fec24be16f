// What a scope may reach: its rules, which can be edited, and its grants, which can be revoked.

import { call, explain, may } from "../api.js";
import { fill, h, keyed } from "../dom.js";
import { hostCell, targetName } from "../host.js";
import { listing } from "../listing.js";
import { networkSummary } from "../records.js";
import { label } from "../text.js";
import { ago, until } from "../time.js";
import { dangerButton, empty, facts, section, toast } from "../widgets.js";

/** @import {Grant, Network, RequestRule, Scope, ScopeVisit, Visit} from "../types.js" */

const MODES = { none: "Nothing", allowlist: "Allowed hosts", open: "Any public host" };
const OTHERS = { prompt: "Ask a person", deny: "Refuse" };

/** @param {string[] | undefined} list */
const ruleList = (list) => (list?.length ? h("code", {}, list.join(", ")) : label(null));

/**
 * The line that the API also takes for a rule.
 * @param {RequestRule} rule
 */
const ruleLine = ({ effect, methods, host, path }) => [effect, methods?.join(","), host, path].filter(Boolean).join(" ");

/** @param {Network} network */
const shown = (network) =>
  facts({
    Reaches: networkSummary(network),
    Allowed: ruleList(network.allow),
    Denied: ruleList(network.deny),
    "Request rules": network.requests.length > 0 && network.requests.map((rule) => h("code", { class: "request" }, ruleLine(rule))),
  });

/**
 * @param {string} title
 * @param {Record<string, string>} choices
 * @param {string | undefined} chosen
 */
function menu(title, choices, chosen) {
  const options = Object.entries(choices).map(([value, words]) => h("option", { value, selected: value === chosen }, words));
  return h("select", { "aria-label": title }, options);
}

/** @param {string[] | undefined} list */
const ruleField = (list) => h("textarea", { rows: "5", spellcheck: "false", autocapitalize: "off" }, list?.join("\n"));

/** @param {HTMLTextAreaElement} field */
const typedRules = (field) => field.value.split(/[\s,]+/).filter(Boolean);

/** @param {HTMLTextAreaElement} field */
const typedLines = (field) => field.value.split("\n").filter((line) => line.trim());

/**
 * The form replaces whole lists, so it is refused if someone else has changed the rules since it was opened.
 * @param {string} id
 * @param {Network} before
 * @param {object} network
 */
async function save(id, before, network) {
  /** @type {Scope} */
  const now = await call(`scopes/${id}`);
  if (JSON.stringify(now.network) !== JSON.stringify(before))
    throw new Error("Someone else has changed these rules, so yours were not saved. Cancel to see theirs.");
  await call(`scopes/${id}`, { method: "PATCH", headers: { "If-Match": `"${now.revision}"` }, body: { network } });
}

/**
 * @param {ScopeVisit} visit
 * @param {() => void} close
 */
function editor({ id, scope: { network: before }, refresh }, close) {
  const [mode, others] = [menu("May reach", MODES, before.mode), menu("For any other host", OTHERS, before.approval)];
  const [allow, deny] = [ruleField(before.allow), ruleField(before.deny)];
  const requests = ruleField(before.requests.map(ruleLine));
  const refusal = h("p", { class: "notice bad", role: "alert" });
  const saver = h("button", { class: "primary" }, "Save rules");
  const change = () => (others.disabled = mode.value !== "allowlist");
  const submit = async (/** @type {Event} */ event) => {
    event.preventDefault();
    saver.disabled = true;
    try {
      const lists = { allow: typedRules(allow), deny: typedRules(deny), requests: typedLines(requests) };
      await save(id, before, { mode: mode.value, approval: others.value, ...lists });
      toast("good", "Saved the rules.");
      close();
    } catch (error) {
      fill(refusal, label(explain(error)));
    }
    saver.disabled = false;
    refresh();
  };
  const fields = { "May reach": mode, "For any other host": others, "Allowed hosts": allow, "Denied hosts": deny };
  change();
  return h(
    "form",
    { class: "panel stack editor", submit, change },
    h("div", { class: "fields" }, Object.entries(fields).map(([title, field]) => h("label", {}, title, field))),
    h("small", {}, "One host on each line, such as pypi.org, *.github.com or db.example.com:5432. A denied host is never reached."),
    h("small", {}, "@pypi, @npm, @debian, @crates, @go and @maven stand for those registries' hosts."),
    h("label", {}, "Request rules", requests),
    h("small", {}, "One on each line, such as “prompt POST github.com /acme/**”, with allow, prompt or deny. On a host that has any, the first match decides, and no match is a denial."),
    h("div", { class: "buttons" }, saver, h("button", { type: "button", click: close }, "Cancel")),
    refusal,
  );
}

/** @param {ScopeVisit} visit */
export function rules(visit) {
  const current = h("div");
  const content = h("div", {}, current);
  const show = keyed(current, shown);
  const close = () => {
    fill(content, current);
    edit.hidden = false;
    edit.focus();
  };
  const open = () => {
    fill(content, editor(visit, close));
    edit.hidden = true;
    content.querySelector("select")?.focus();
  };
  const edit = h("button", { type: "button", class: "small", click: open }, "Edit rules");
  visit.watch((scope) => show([scope.network]));
  return section(["Network", may(visit.caller, "scope:write") && edit], content);
}

/** @param {Visit} visit */
export function grants({ id, caller, signal }) {
  /** @param {Grant} grant */
  const revoke = (grant) =>
    dangerButton("Revoke", `Revoke ${grant.method ? targetName(grant) : `${grant.host}:${grant.port}`} and close its connections?`, async () => {
      await call(`grants/${grant.id}`, { method: "DELETE" });
      rows.refresh();
      return `Revoked ${targetName(grant)}.`;
    });
  const rows = listing(signal, {
    path: `scopes/${id}/grants`,
    name: "grants",
    none: empty("No grants", "This sandbox reaches only what its rules allow."),
    columns: {
      Host: (/** @type {Grant} */ grant) => hostCell(grant),
      Granted: (grant) => ago(grant.created_at),
      Ends: (grant) => (grant.expires_at ? [grant.once && "at its first use, or ", until(grant.expires_at)] : "with the scope"),
      ...(may(caller, "grant:revoke") && { Action: revoke }),
    },
  });
  return section("Grants", rows.element);
}
