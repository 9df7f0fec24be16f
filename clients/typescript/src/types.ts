// Names for the API's types. The build generates openapi.ts from docs/openapi.yaml, which says what each member means.

import type { components, operations } from "./openapi.js";

type Schemas = components["schemas"];

/** The JSON body of an operation, such as `Body<"scope_create">`. */
export type Body<Name extends keyof operations> =
  NonNullable<operations[Name]["requestBody"]> extends { content: { "application/json": infer Json } } ? Json : never;

/** The query parameters of an operation. */
export type Query<Name extends keyof operations> = NonNullable<operations[Name]["parameters"]["query"]>;

export interface CallOptions {
  /** Ends the call, which then throws the signal's reason. */
  signal?: AbortSignal;
}

export interface ChangeOptions extends CallOptions {
  /** Makes the change happen once even across restarts of your program. Without it, each call gets a new key. */
  idempotency_key?: string;
}

/** The filters of a list. The client follows the pages itself. */
export type Filters<Name extends keyof operations> = Omit<Query<Name>, "after" | "limit" | "wait"> & CallOptions;

export type Approval = Schemas["Approval"];
export type Caller = Schemas["Caller"];
export type CellException = NonNullable<CommandInfo["exception"]>;
export type CellResult = Schemas["CellResult"];
export type Change = Schemas["Change"];
export type Checkpoint = Schemas["Checkpoint"];
export type CommandInfo = Schemas["Command"];
export type Context = Schemas["Context"];
export type Decision = Body<"approval_decide">["decision"];
export type Delivery = Schemas["Delivery"];
export type FeedEvent = Schemas["Event"];
export type FileInfo = Schemas["File"];
export type FoundFiles = Schemas["Files"];
export type FoundMatches = Schemas["Matches"];
export type Grant = Schemas["Grant"];
export type Key = Schemas["Key"];
export type Lines = Schemas["Lines"];
export type Link = Schemas["Link"];
export type Merged = Schemas["Merged"];
export type Owner = Schemas["Owner"];
export type Preview = Schemas["Preview"];
export type Problem = Schemas["Problem"];
export type Recovery = Schemas["Recovery"];
export type Sample = Schemas["Sample"];
export type ScopeChanges = Body<"scope_update">;
export type ScopeInfo = Schemas["Scope"];
export type ScopeSettings = Omit<Body<"scope_create">, "thread_id">;
export type Secret = Schemas["Secret"];
export type Service = Schemas["Service"];
export type Skill = Schemas["Skill"];
export type Snapshot = Schemas["Snapshot"];
export type SnapshotEntry = Schemas["SnapshotEntry"];
export type Template = Schemas["Template"];
export type Tenant = Schemas["Tenant"];
export type Unpacked = Schemas["Unpacked"];
export type Usage = Schemas["Usage"];
export type Webhook = Schemas["Webhook"];
