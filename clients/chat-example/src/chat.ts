// The conversations. Each user has one, with a scope of their own.

import { generateText, type ModelMessage, stepCountIs, tool } from "ai";
import { type Approval, Client, type Decision, type Scope } from "paddock-sandbox";
import { type Image, paddockTools } from "paddock-sandbox/ai";
import { z } from "zod";

import { scriptedModel } from "./model.js";
import { TEMPLATE } from "./template.js";

/** What the page is sent during a turn. */
export type ChatEvent =
  | { type: "text" | "error"; text: string }
  | { type: "approval"; approval: Approval }
  | { type: "chart"; image: Image }
  | { type: "preview"; url: string };

type Send = (event: ChatEvent) => void;

const MOST_STEPS = 10;
const MOST_CONVERSATIONS = 1000;
const SCOPE_SECONDS = 24 * 3600;

export const client = new Client();
const conversations = new Map<string, ModelMessage[]>();

/** Made at the first call, and found again at later ones. */
function scopeOf(user: string): Promise<Scope> {
  return client.createScope("chat", { subject: user, template: TEMPLATE, private: true, ttl_seconds: SCOPE_SECONDS });
}

function toolsFor(scope: Scope, send: Send) {
  return {
    ...paddockTools(scope, {
      // It comes when a command asks for a host, and again when that is settled. The command waits in between.
      on_event: (event) => event.type === "approval" && send({ type: "approval", approval: event.approval }),
    }),
    show_preview: tool({
      description: "Show the user a web page that a port of the sandbox serves. Port 8000 serves /workspace/report.",
      inputSchema: z.object({ port: z.int() }),
      async execute({ port }, { abortSignal }) {
        const { url } = await scope.previews.create(port, { signal: abortSignal });
        send({ type: "preview", url });
        return "The user sees it.";
      },
    }),
  };
}

/** One turn. Aborting the signal stops the model, and cancels its command. */
export async function answer(user: string, text: string, send: Send, signal: AbortSignal): Promise<void> {
  const messages: ModelMessage[] = [...(conversations.get(user) ?? []), { role: "user", content: text }];
  const { response } = await generateText({
    model: scriptedModel(),
    tools: toolsFor(await scopeOf(user), send),
    messages,
    stopWhen: stepCountIs(MOST_STEPS),
    abortSignal: signal,
    onStepFinish(step) {
      if (step.text) send({ type: "text", text: step.text });
      for (const result of step.staticToolResults) {
        if (result.toolName === "run_code") result.output.images.forEach((image) => send({ type: "chart", image }));
      }
    },
  });
  // A map keeps its order, so the conversation that was silent longest is the first.
  conversations.delete(user);
  conversations.set(user, [...messages, ...response.messages]);
  if (conversations.size > MOST_CONVERSATIONS) conversations.delete(conversations.keys().next().value ?? "");
}

/** Paddock refuses an approval of any other scope than the user's, or with another path than the card showed. */
export async function decide(user: string, id: string, decision: Decision, path?: string): Promise<Approval> {
  const scope = await scopeOf(user);
  return client.approvals.decide(id, decision, { scope_id: scope.id, path, on_behalf_of: user, only_if_pending: true });
}
