// The web server: the page's files, POST /messages and POST /decisions.

import { createHash, randomUUID } from "node:crypto";
import { readFile } from "node:fs/promises";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";

import { AlreadyDecided, ApprovalStale, NotFound } from "paddock-sandbox";
import { z } from "zod";

import { answer, type ChatEvent, client, decide } from "./chat.js";
import { ensureTemplate } from "./template.js";

const MOST_BODY_BYTES = 64 * 1024;
const POLICY = "default-src 'self'; img-src data:; frame-src http: https:; frame-ancestors 'none'";
const FILES = new Map([
  ["/", { file: "../public/index.html", type: "text/html; charset=utf-8" }],
  ["/style.css", { file: "../public/style.css", type: "text/css" }],
  ["/page.js", { file: "page.js", type: "text/javascript" }],
  ["/prices.csv", { file: "../public/prices.csv", type: "text/csv" }],
]);

const Message = z.object({ text: z.string().min(1) });
const Decision = z.object({ id: z.uuid(), decision: z.enum(["allow_temporary", "deny"]), path: z.string().optional() });

/** Stands in for your sign-in: each browser is one user. The name shows in Paddock's records, so it is not the cookie. */
function userOf(request: IncomingMessage, response: ServerResponse): string {
  const session = /(?:^|; )chat=([\w-]{36})/.exec(request.headers.cookie ?? "")?.[1] ?? randomUUID();
  response.setHeader("Set-Cookie", `chat=${session}; HttpOnly; SameSite=Strict; Path=/`);
  return `visitor-${createHash("sha256").update(session).digest("hex").slice(0, 32)}`;
}

/** Answers with one event on each line, as they happen. */
async function streamTurn(user: string, text: string, response: ServerResponse): Promise<void> {
  const left = new AbortController();
  const send = (event: ChatEvent) => response.write(`${JSON.stringify(event)}\n`);
  response.on("close", () => left.abort());
  response.writeHead(200, { "Content-Type": "application/x-ndjson" });
  try {
    await answer(user, text, send, left.signal);
  } catch (error) {
    if (!left.signal.aborted) console.error(error);
    send({ type: "error", text: "Something went wrong. Try again." });
  }
}

async function handle(request: IncomingMessage, response: ServerResponse): Promise<void> {
  const { method, url = "", headers } = request;
  const page = method === "GET" && FILES.get(url);
  if (page) {
    if (url === "/") userOf(request, response);
    const content = await readFile(new URL(page.file, import.meta.url));
    response.writeHead(200, { "Content-Type": page.type, "Content-Security-Policy": POLICY }).write(content);
  } else if (method !== "POST" || (url !== "/messages" && url !== "/decisions")) {
    response.writeHead(404);
  } else if (headers.origin?.replace(/^https?:\/\//, "") !== headers.host) {
    // A preview runs the sandbox's scripts in the user's browser. They must not approve their own requests.
    response.writeHead(403);
  } else if (!(Number(headers["content-length"]) <= MOST_BODY_BYTES)) {
    response.writeHead(413);
  } else if (url === "/messages") {
    await streamTurn(userOf(request, response), Message.parse(await json(request)).text, response);
  } else {
    const { id, decision, path } = Decision.parse(await json(request));
    const approval = await decide(userOf(request, response), id, decision, path);
    response.writeHead(200, { "Content-Type": "application/json" }).write(JSON.stringify(approval));
  }
}

function statusOf(error: unknown): number {
  if (error instanceof SyntaxError || error instanceof z.ZodError) return 400;
  if (error instanceof AlreadyDecided || error instanceof ApprovalStale || error instanceof NotFound) return 409;
  console.error(error);
  return 500;
}

await ensureTemplate(client);
const server = createServer((request, response) => {
  void handle(request, response)
    .catch((error: unknown) => (response.statusCode = statusOf(error)))
    .finally(() => response.end());
});
server.listen(Number(process.env.PORT ?? 3000), "127.0.0.1", () => {
  console.log(`Open http://127.0.0.1:${(server.address() as AddressInfo).port}`);
});
