// A Jupyter kernel for Node: node-kernel.cjs javascript|typescript CONNECTION_FILE
//
// Cells run as in a browser's console: they may use `await` at the top, and declare a name again. They may also `import`.
// An interrupt keeps their variables.
"use strict";
const crypto = require("node:crypto");
const fs = require("node:fs");
const inspector = require("node:inspector");
const Module = require("node:module");
const path = require("node:path");
const util = require("node:util");
const vm = require("node:vm");
const acorn = require("acorn");
const walk = require("acorn-walk");
const zmq = require("zeromq");

const DELIMITER = "<IDS|MSG>";
const [language, connectionFile] = process.argv.slice(2);
const connection = JSON.parse(fs.readFileSync(connectionFile, "utf8"));
const sessionId = crypto.randomUUID();
// With no timeout a send is done at once, so output leaves while a cell is still computing.
const options = { sendTimeout: 0, sendHighWaterMark: 0 };
const sockets = {
  shell: new zmq.Router(options),
  control: new zmq.Router(options),
  stdin: new zmq.Router(options),
  iopub: new zmq.Publisher(options),
  hb: new zmq.Reply(options),
};
const debug = new inspector.Session();
let current = { header: {} }; // the request whose output this is
let executions = 0;
let interrupt = () => {};

function sign(parts) {
  return parts.reduce((mac, part) => mac.update(part), crypto.createHmac("sha256", connection.key)).digest("hex");
}

function send(socket, route, request, type, content) {
  const date = new Date().toISOString();
  const header = { msg_id: crypto.randomUUID(), session: sessionId, username: "", date, msg_type: type, version: "5.3" };
  const parts = [header, request.header, {}, content].map((part) => JSON.stringify(part));
  socket.send([...route, DELIMITER, sign(parts), ...parts]);
}

function publish(request, type, content) {
  send(sockets.iopub, [type], request, type, content);
}

function capture(name) {
  process[name].write = (chunk, encoding, done) => {
    publish(current, "stream", { name, text: Buffer.from(chunk).toString() });
    const callback = typeof encoding === "function" ? encoding : done;
    if (callback) process.nextTick(callback);
    return true;
  };
}

// `require` and `import` look in the working directory, as they would from a file there.
function offerModules() {
  const file = path.join(process.cwd(), "cell.js");
  const here = new Module(file);
  here._compile("module.exports = (name) => import(name)", file);
  Object.assign(globalThis, { require: Module.createRequire(file), __import: here.exports });
}

function importAsStatement({ source, specifiers }) {
  const loaded = `await __import(${source.raw})`;
  const names = specifiers.map(({ type, local, imported }) => {
    if (type === "ImportNamespaceSpecifier") return `${local.name} = ${loaded}`;
    return `${local.name} = (${loaded})[${JSON.stringify(imported ? (imported.name ?? imported.value) : "default")}]`;
  });
  return names.length ? `var ${names.join(", ")};` : `void (${loaded});`;
}

// A script cannot import, so each import becomes a call. Lines keep their numbers.
function asScript(code) {
  if (language === "typescript") {
    const settings = { transforms: ["typescript"], disableESTransforms: true, keepUnusedImports: true };
    code = require("sucrase").transform(code, settings).code;
  }
  if (!code.includes("import")) return code;
  const edits = [];
  const lenient = { ecmaVersion: "latest", allowImportExportEverywhere: true, allowAwaitOutsideFunction: true };
  walk.simple(acorn.parse(code, lenient), {
    ImportDeclaration(node) {
      const lineEnds = code.slice(node.start, node.end).replace(/[^\n]/g, "");
      edits.push([node.start, node.end, importAsStatement(node) + lineEnds]);
    },
    ImportExpression: (node) => edits.push([node.start, node.start, "__"]),
  });
  edits.sort(([a], [b]) => b - a);
  return edits.reduce((text, [start, end, edit]) => text.slice(0, start) + edit + text.slice(end), code);
}

// The value that the inspector's description stands for.
function valueOf({ objectId, value, unserializableValue }) {
  if (!objectId) return unserializableValue ? vm.runInThisContext(unserializableValue) : value;
  const functionDeclaration = "function () { 'use strict'; globalThis.__value = this; }";
  debug.post("Runtime.callFunctionOn", { objectId, functionDeclaration });
  const found = globalThis.__value;
  delete globalThis.__value;
  return found;
}

// Gives {value}, since a cell's value may itself be a promise.
function evaluate(code) {
  return new Promise((resolve, reject) => {
    interrupt = () => reject(Object.assign(new Error("The cell was interrupted"), { name: "Interrupted", stack: "" }));
    const expression = `${asScript(code)}\n//# sourceURL=cell-${executions}`;
    const start = () =>
      debug.post("Runtime.evaluate", { expression, replMode: true, awaitPromise: true, objectGroup: "cell" }, (failure, answer) => {
        if (failure) interrupt();
        else if (answer.exceptionDetails) reject(valueOf(answer.exceptionDetails.exception));
        else resolve({ value: valueOf(answer.result) });
      });
    try {
      vm.runInContext("start()", Object.assign(starter, { start }), { breakOnSigint: true });
    } catch {
      interrupt();
    }
  });
}
const starter = vm.createContext();

function bundleOf(value) {
  const data = { "text/plain": util.inspect(value, { depth: 4 }) };
  if (Array.isArray(value) || (value && Object.getPrototypeOf(value) === Object.prototype)) {
    try {
      data["application/json"] = JSON.parse(JSON.stringify(value));
    } catch {
      // It has a circle or a BigInt, and is given only as text.
    }
  }
  return data;
}

function errorOf(thrown) {
  if (!util.types.isNativeError(thrown)) return { ename: "Error", evalue: util.format("%s", thrown), traceback: [] };
  const lines = String(thrown.stack).split("\n");
  const last = lines.findLastIndex((line) => /\bcell-\d+:/.test(line));
  const traceback = last < 0 ? lines.filter((line) => !/^\s+at /.test(line)) : lines.slice(0, last + 1);
  return { ename: String(thrown.name), evalue: String(thrown.message), traceback };
}

async function execute(request) {
  const { code, silent } = request.content;
  const count = { execution_count: silent ? executions : ++executions };
  current = request;
  try {
    const { value } = await evaluate(code);
    if (value !== undefined && !silent) publish(request, "execute_result", { ...count, data: bundleOf(value), metadata: {} });
    return { ...count, status: "ok", user_expressions: {} };
  } catch (thrown) {
    publish(request, "error", errorOf(thrown));
    return { ...count, status: "error", ...errorOf(thrown) };
  } finally {
    interrupt = () => {};
    debug.post("Runtime.releaseObjectGroup", { objectGroup: "cell" });
  }
}

const handlers = {
  execute_request: execute,
  kernel_info_request: () => ({
    status: "ok",
    protocol_version: "5.3",
    implementation: "node-kernel",
    implementation_version: "1",
    banner: `Node ${process.version}`,
    language_info: { name: language, version: process.versions.node },
  }),
  shutdown_request: ({ content }) => {
    setImmediate(process.exit);
    return { status: "ok", restart: content.restart };
  },
};

async function serve(socket) {
  for await (const frames of socket) {
    const at = frames.findIndex((frame) => frame.toString() === DELIMITER);
    const parts = frames.slice(at + 2, at + 6);
    if (at < 0 || parts.length < 4 || frames[at + 1].toString() !== sign(parts)) continue;
    const request = { header: JSON.parse(parts[0]), content: JSON.parse(parts[3]) };
    const type = request.header.msg_type;
    if (!Object.hasOwn(handlers, type)) continue;
    publish(request, "status", { execution_state: "busy" });
    send(socket, frames.slice(0, at), request, type.replace("request", "reply"), await handlers[type](request));
    publish(request, "status", { execution_state: "idle" });
  }
}

async function main() {
  for (const [name, socket] of Object.entries(sockets))
    await socket.bind(`${connection.transport}://${connection.ip}:${connection[`${name}_port`]}`);
  debug.connect();
  offerModules();
  capture("stdout");
  capture("stderr");
  globalThis.display = (data) => publish(current, "display_data", { data, metadata: {} });
  process.on("SIGINT", () => interrupt());
  process.on("uncaughtException", (error) => console.error("Uncaught", error));
  serve(sockets.shell);
  serve(sockets.control);
  for await (const beat of sockets.hb) sockets.hb.send(beat);
}

main();
