// Runs in a page on another origin than Paddock's: see tests/e2e/console/slow/test_typescript_pages.py.

import { Client, type ClientOptions, type OwnerClaim, PaddockError } from "paddock-sandbox";

export type Access = ClientOptions & OwnerClaim & { scope_id: string };

async function codeOf(call: Promise<unknown>): Promise<string> {
  return call.then(
    () => "succeeded",
    (error: Error) => (error instanceof PaddockError ? error.code : error.name),
  );
}

export async function work(access: Access): Promise<Record<string, unknown>> {
  const client = new Client(access);
  const scope = client.scope(access.scope_id, access);
  const lease = await scope.lease();
  await scope.files.write("/workspace/é", new Blob([new Uint8Array(3_000_000)]).stream());
  await scope.files.write("/workspace/copy", await scope.files.download("/workspace/é"));
  await scope.files.write("/workspace/copy", "end", { append: true });

  let streamed = "";
  const counted = await scope.run("wc -c <copy; seq 100000", {
    on_event: (event) => (streamed += event.type === "stdout" ? event.text : ""),
  });
  const stop = new AbortController();
  const aborted = await codeOf(scope.run("echo; sleep 600", { signal: stop.signal, on_event: () => stop.abort() }));

  // The second approval is found by a poll that carries the ETag of the first.
  const hosts = [];
  await scope.start("wget -q http://first.test/");
  for await (const approval of client.approvals.watch()) {
    if (hosts.push(approval.host) === 2) break;
    await scope.start("wget -q http://second.test/");
  }
  await lease.release();
  return {
    size: counted.stdout.split("\n")[0],
    whole: streamed === counted.stdout,
    aborted,
    hosts,
    missing: await codeOf(scope.files.readText("/workspace/missing")),
  };
}

export async function trespass(access: Access): Promise<string> {
  return codeOf(new Client(access).scope(access.scope_id).run("true"));
}

export async function knock(access: Access): Promise<string> {
  return new Client({ ...access, retry_seconds: 0 }).whoami().then(JSON.stringify, String);
}
