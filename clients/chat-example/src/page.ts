// Runs in the browser. It talks only to this back end, and has no key.

import type { Approval, Decision } from "paddock-sandbox";

import type { ChatEvent } from "./chat.js";

const log = document.querySelector("main") as HTMLElement;
const form = document.querySelector("form") as HTMLFormElement;
const controls = form.querySelector("fieldset") as HTMLFieldSetElement;
const input = form.querySelector("input") as HTMLInputElement;
const cards = new Map<string, HTMLElement>();

/** A string among the children is always text, and never markup. */
function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Partial<HTMLElementTagNameMap[Tag]>,
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

async function post(path: string, body: object): Promise<Response> {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(path, { method: "POST", headers, body: JSON.stringify(body) });
  if (!response.ok)
    throw new Error(response.status === 409 ? "That request is no longer open." : `Error ${response.status}.`);
  return response;
}

function showError(error: Error): void {
  show({ type: "error", text: error.message });
}

async function decide({ id, path }: Approval, decision: Decision): Promise<void> {
  const response = await post("/decisions", { id, decision, path: path ?? undefined });
  showCard((await response.json()) as Approval);
}

function choices(approval: Approval): HTMLElement {
  const button = (label: string, decision: Decision) =>
    element("button", { onclick: () => decide(approval, decision).catch(showError) }, label);
  const minutes = Math.ceil(approval.temporary_seconds / 60);
  return element("p", {}, button(`Allow for ${minutes} minutes`, "allow_temporary"), button("Deny", "deny"));
}

function showCard(approval: Approval): void {
  const { id, host, port, method, path, secrets, state, decision } = approval;
  const outcome = state !== "decided" ? "No longer open." : decision === "deny" ? "Denied." : "Allowed.";
  const card = cards.get(id) ?? log.appendChild(element("article", { ariaLabel: `Approval for ${host}` }));
  cards.set(id, card);
  card.replaceChildren(
    element("h2", {}, `The sandbox wants to reach ${host}:${port}`),
    method ? element("p", {}, `Request: ${method} ${path}`) : "",
    secrets?.length ? element("p", {}, `With the secrets: ${secrets.join(", ")}`) : "",
    element("pre", {}, approval.command ?? ""),
    state === "pending" ? choices(approval) : element("p", {}, outcome),
  );
}

function show(event: ChatEvent): void {
  if (event.type === "approval") {
    showCard(event.approval);
  } else if (event.type === "chart") {
    log.append(element("img", { alt: "Chart", src: `data:${event.image.media_type};base64,${event.image.data}` }));
  } else if (event.type === "preview") {
    const frame = element("iframe", { title: "Preview", src: event.url });
    // The preview has an origin of its own. This also keeps it from leading the whole page elsewhere.
    frame.sandbox.add("allow-scripts", "allow-same-origin", "allow-forms");
    log.append(frame);
  } else {
    log.append(element("p", { className: event.type }, event.text));
  }
  form.scrollIntoView();
}

async function ask(text: string): Promise<void> {
  log.append(element("p", { className: "mine" }, text));
  const { body } = await post("/messages", { text });
  if (!body) return;
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines) show(JSON.parse(line) as ChatEvent);
  }
}

form.onsubmit = async (event) => {
  event.preventDefault();
  const text = input.value;
  input.value = "";
  controls.disabled = true;
  await ask(text).catch(showError);
  controls.disabled = false;
  input.focus();
};
