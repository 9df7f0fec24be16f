// Tools for the Vercel AI SDK, which let a model work in one scope.

import type { Tool } from "ai";
import { z } from "zod/v4";

import type { Scope, WaitOptions } from "../scope.js";
import {
  type CodeOutcome,
  codeOutcome,
  type CommandOutcome,
  commandOutcome,
  type FileText,
  fileText,
  listing,
  shorten,
  withImages,
} from "./results.js";

export type { CodeOutcome, CommandOutcome, FileText, Image } from "./results.js";

export interface ToolOptions extends WaitOptions {
  /** About how long one result may be: 30,000 characters. */
  max_characters?: number;
}

const MATCH_CHARACTERS = 500;
// Past this the server keeps only the two ends, which is all that the model would see.
const OUTPUT_BYTES = 1024 * 1024;

const path = z.string().describe("A relative path starts at /workspace.");
const folder = z.string().optional().describe("/workspace if left out.");
const timeout_seconds = z.number().positive().optional().describe("It is ended after this long: 300 if left out.");

const inputs = {
  run_command: z.object({ command: z.string(), cwd: folder, timeout_seconds }),
  run_code: z.object({
    code: z.string(),
    language: z.string().optional().describe("python if left out."),
    timeout_seconds,
  }),
  read_file: z.object({
    path,
    offset: z.int().min(0).optional().describe("Lines to skip."),
    limit: z.int().min(1).optional().describe("2000 if left out."),
  }),
  write_file: z.object({ path, content: z.string(), append: z.boolean().optional() }),
  edit_file: z.object({ path, old: z.string(), new: z.string(), replace_all: z.boolean().optional() }),
  list_files: z.object({ path: folder, depth: z.int().min(1).max(64).optional().describe("1 if left out.") }),
  glob: z.object({ pattern: z.string(), path: folder }),
  grep: z.object({
    pattern: z.string(),
    path: folder,
    glob: z.string().optional().describe("Only files whose names match."),
    case_sensitive: z.boolean().optional().describe("True if left out."),
  }),
};

interface Outputs {
  run_command: CommandOutcome;
  run_code: CodeOutcome;
  read_file: FileText;
  write_file: string;
  edit_file: string;
  list_files: string;
  glob: string;
  grep: string;
}

export type PaddockTools = { [Name in keyof Outputs]: Tool<z.infer<(typeof inputs)[Name]>, Outputs[Name]> };

function absolute(given = ""): string {
  return /^(\/|~$|~\/)/.test(given) ? given : `/workspace/${given.replace(/^\.(\/|$)/, "")}`.replace(/\/$/, "");
}

/** Calls `open` at the first use, and again only if that failed. */
function lazily(open: () => Scope | Promise<Scope>): () => Promise<Scope> {
  let opened: Promise<Scope> | undefined;
  return async () => {
    try {
      return await (opened ??= Promise.resolve(open()));
    } catch (error) {
      opened = undefined;
      throw error;
    }
  };
}

/** Give a function in place of the scope to make it only when the model first uses a tool. */
export function paddockTools(scope: Scope | (() => Scope | Promise<Scope>), options: ToolOptions = {}): PaddockTools {
  const open = lazily(typeof scope === "function" ? scope : () => scope);
  return { ...commandTools(open, options), ...fileTools(open, options), ...searchTools(open, options) };
}

type Open = () => Promise<Scope>;

function commandTools(
  open: Open,
  { on_event, max_characters = 30_000 }: ToolOptions,
): Pick<PaddockTools, "run_command" | "run_code"> {
  return {
    run_command: {
      description: "Run a shell command in the sandbox, with bash if it has it. Files stay between commands.",
      inputSchema: inputs.run_command,
      async execute({ command, cwd, timeout_seconds }, { abortSignal: signal }) {
        const settings = { cwd: absolute(cwd), timeout_seconds, max_output_bytes: OUTPUT_BYTES, on_event, signal };
        return commandOutcome(await (await open()).run(command, { ...settings, shell: "auto" }), max_characters);
      },
    },
    run_code: {
      description:
        "Run code as a notebook's cell. Variables stay between calls. You see its last value, and its charts.",
      inputSchema: inputs.run_code,
      async execute({ code, ...rest }, { abortSignal: signal }) {
        return codeOutcome(await (await open()).runCode(code, { ...rest, on_event, signal }), max_characters);
      },
      toModelOutput: withImages,
    },
  };
}

function fileTools(
  open: Open,
  { max_characters = 30_000 }: ToolOptions,
): Pick<PaddockTools, "read_file" | "write_file" | "edit_file"> {
  return {
    read_file: {
      description: "Read lines of a text file, or look at an image. Go on from next_offset until it is null.",
      inputSchema: inputs.read_file,
      async execute({ path, offset = 0, limit }, { abortSignal: signal }) {
        const { files } = await open();
        return fileText(await files.readLines(absolute(path), { offset, limit, signal }), offset, max_characters);
      },
      toModelOutput: withImages,
    },
    write_file: {
      description: "Create or replace a file, making its parent folders.",
      inputSchema: inputs.write_file,
      async execute({ path, content, append }, { abortSignal: signal }) {
        const { files } = await open();
        const file = await files.write(absolute(path), content, { append, signal });
        return `${file.path} has ${file.size} bytes.`;
      },
    },
    edit_file: {
      description: "Replace exact text in a file. `old` must occur once, unless replace_all is set.",
      inputSchema: inputs.edit_file,
      async execute({ path, old, new: replacement, replace_all }, { abortSignal: signal }) {
        const { files } = await open();
        return `Places changed: ${await files.edit(absolute(path), old, replacement, { replace_all, signal })}.`;
      },
    },
  };
}

function searchTools(
  open: Open,
  { max_characters = 30_000 }: ToolOptions,
): Pick<PaddockTools, "list_files" | "glob" | "grep"> {
  return {
    list_files: {
      description: "List what a folder holds. A folder's name ends with a slash.",
      inputSchema: inputs.list_files,
      async execute({ path, depth }, { abortSignal: signal }) {
        const { items, truncated } = await (await open()).files.list(absolute(path), { depth, signal });
        return listing(
          items.map((item) => item.path + (item.kind === "directory" ? "/" : "")),
          truncated,
          max_characters,
        );
      },
    },
    glob: {
      description: "Find files by name. A pattern with no slash, such as *.py, matches at any depth.",
      inputSchema: inputs.glob,
      async execute({ pattern, path }, { abortSignal: signal }) {
        const { items, truncated } = await (await open()).files.glob(absolute(path), pattern, { signal });
        return listing(
          items.map((item) => item.path),
          truncated,
          max_characters,
        );
      },
    },
    grep: {
      description: "Find the lines of text files that match a Perl-style regular expression.",
      inputSchema: inputs.grep,
      async execute({ pattern, path, ...rest }, { abortSignal: signal }) {
        const { items, truncated } = await (await open()).files.grep(absolute(path), pattern, { ...rest, signal });
        const lines = items.map((item) => `${item.path}:${item.line}:${shorten(item.text, MATCH_CHARACTERS)}`);
        return listing(lines, truncated, max_characters);
      },
    },
  };
}
