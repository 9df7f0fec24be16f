// The client for Paddock. docs/typescript.md is its manual.

export { Client } from "./client.js";
export * from "./errors.js";
export { pack } from "./tar.js";

export type { Content } from "./call.js";
export type { CellOptions, CellOutcome, Command, CommandEvent, CommandOptions, CommandResult } from "./commands.js";
export type { FileEvent, FileOptions, Files, Path } from "./files.js";
export type { Lease, LeaseOptions } from "./lease.js";
export type { OwnerClaim, Scope, WaitOptions } from "./scope.js";
export type { ClientOptions } from "./settings.js";
export type * from "./types.js";
