import assert from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";
import { Readable } from "node:stream";
import { test } from "node:test";

import * as paddock from "paddock-sandbox";

import { all, newScope, next } from "./support.js";

test("files are written, edited, searched, moved and deleted", async (t) => {
  const { files } = await newScope(t);
  const path = "/workspace/a b+c/ü?#%.txt";
  assert.equal((await files.write(path, "one\n", { mode: 0o600 })).mode, 0o600);
  await files.write(path, new Blob(["two\n"]), { append: true });
  await files.write(path, new TextEncoder().encode("two\n").buffer, { append: true });
  await assert.rejects(files.edit(path, "two", "2"), paddock.MultipleOccurrences);
  assert.equal(await files.edit(path, "two", "2", { replace_all: true }), 2);
  assert.equal(await files.readText(path), "one\n2\n2\n");
  assert.equal((await files.readLines(path, { offset: 1, limit: 1 })).content, "2\n");
  assert.deepEqual((await files.grep("/workspace", "ONE", { case_sensitive: false })).items, [
    { path, line: 1, text: "one" },
  ]);
  assert.equal((await files.glob("/workspace", "*.txt")).items[0]?.path, path);
  await assert.rejects(files.readBytes(path, { max_bytes: 7 }), paddock.TooLarge);

  assert.equal((await files.mkdir("/workspace/new", { user: "root" })).owner, "root");
  await files.move(path, "/workspace/moved");
  await files.write("/workspace/moved", "");
  assert.equal((await files.stat("/workspace/moved")).size, 0);
  await files.delete("/workspace/a b+c", { recursive: true });
  assert.deepEqual(
    (await files.list("/workspace")).items.map((item) => item.path),
    ["/workspace/moved", "/workspace/new"],
  );
  await assert.rejects(
    files.download(path),
    (error) => error instanceof paddock.FileError && error.code === "file_not_found",
  );
});

test("a name that is not UTF-8 is reached through its item", async (t) => {
  const scope = await newScope(t);
  await scope.run(String.raw`echo found >"$(printf 'caf\351')"`);
  const [item] = (await scope.files.list("/workspace")).items;
  assert.ok(item);
  assert.equal(await scope.files.readText(item), "found\n");
  assert.equal((await scope.files.move(item, "/workspace/cafe")).path, "/workspace/cafe");
});

test("text in other encodings", async (t) => {
  const { files } = await newScope(t);
  for (const bytes of ["fffee900", "feff00e9", "fffe0000e9000000", "0000feff000000e9"]) {
    await files.write("/workspace/wide", Buffer.from(bytes, "hex"));
    await files.write("/workspace/wide", "😀", { append: true });
    assert.equal(await files.readText("/workspace/wide"), "é😀");
  }
  await files.write("/workspace/old", new Uint8Array([0xe9]));
  await assert.rejects(files.readText("/workspace/old"), TypeError);
  assert.equal(await files.readText("/workspace/old", { encoding: "latin1" }), "é");
});

test("streams go up and down", async (t) => {
  const scope = await newScope(t);
  const { files } = scope;
  const pieces = Array.from({ length: 80 }, () => randomBytes(100_000));
  const digest = createHash("sha256").update(Buffer.concat(pieces)).digest("hex");
  await files.write("/workspace/in/a", Readable.from(pieces));
  await files.write("/workspace/in/b", await files.download("/workspace/in/a"));
  const tar = await files.downloadArchive("/workspace/in", { gzip: true });
  assert.equal((await files.uploadArchive("/workspace/out", tar)).entries, 2);
  assert.equal((await scope.run("sha256sum <out/b")).stdout.slice(0, 64), digest);
});

test("an upload that breaks off changes nothing, and gives its source's error", async (t) => {
  const { files } = await newScope(t);
  await files.write("/workspace/a", "old");
  const failure = new Error("the source broke");
  async function* source(end: () => Promise<void>) {
    yield new Uint8Array(100_000);
    await end();
  }
  await assert.rejects(
    files.write(
      "/workspace/a",
      source(() => Promise.reject(failure)),
    ),
    failure,
  );
  const stop = new AbortController();
  const aborted = source(() => Promise.resolve(stop.abort(failure)));
  await assert.rejects(files.write("/workspace/a", aborted, { signal: stop.signal }), failure);
  assert.equal(await files.readText("/workspace/a"), "old");
  await assert.rejects(
    files.write(
      "/workspace",
      source(() => Promise.resolve()),
    ),
    paddock.IsDirectory,
  );
});

test("elevation, metadata, and entries in a watch", async (t) => {
  const { files } = await newScope(t, { sudo: true });
  const metadata = { by: "é & co" };
  await assert.rejects(files.mkdir("/etc/own"), paddock.PermissionDenied);
  await files.mkdir("/etc/own", { elevate: true });
  await files.write("/etc/note", "x", { elevate: true, metadata });
  assert.deepEqual((await files.stat("/etc/note", { elevate: true })).metadata, metadata);
  const changes = files.watch("/etc/own", { entries: true });
  await next(changes);
  await files.write("/etc/own/a", "four");
  assert.equal((await next(changes)).entry?.size, 4);
  await changes.return(undefined);
});

test("a folder is watched until it goes", async (t) => {
  const scope = await newScope(t);
  await scope.files.mkdir("/workspace/w");
  const changes = scope.files.watch("/workspace/w");
  assert.equal((await next(changes)).type, "ready");
  await scope.run("touch w/a");
  assert.deepEqual(await next(changes), { type: "create", path: "/workspace/w/a" });
  await scope.run("rm -r w");
  assert.equal((await all(changes)).at(-1)?.type, "gone");

  const broken = scope.files.watch("/workspace");
  await next(broken);
  await scope.pause();
  await assert.rejects(all(broken), paddock.PaddockError);
});
