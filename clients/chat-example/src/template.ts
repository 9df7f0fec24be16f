// The template that each user's scope starts from: Python's tools, a report, and a web server that shows it.

import { randomUUID } from "node:crypto";

import { type Client, NotFound } from "paddock-sandbox";

export const TEMPLATE = "chat-example";

const REPORT = `<!doctype html>
<title>Price report</title>
<h1>Price report</h1>
<img src="chart.png" alt="Prices by month" width="400">
`;

export async function ensureTemplate(client: Client): Promise<void> {
  try {
    await client.templates.get(TEMPLATE);
    return;
  } catch (error) {
    if (!(error instanceof NotFound)) throw error;
  }
  const scope = await client.createScope(`prepare-${randomUUID()}`, {
    image: "analysis",
    private: true,
    ttl_seconds: 3600,
  });
  try {
    await scope.files.write("/workspace/report/index.html", REPORT);
    await scope.services.put("report", "python3 -m http.server 8000 --directory report", { port: 8000 });
    await client.templates.create(TEMPLATE, scope);
  } finally {
    await scope.delete();
  }
}
