// The parts of the API's records (docs/openapi.yaml) that the console reads, and what a view is.

/**
 * @typedef {object} View One page of the console. views.js lists them.
 * @property {string} path The address after `#/`. It may end in `/:id`.
 * @property {string} title
 * @property {string} [key] Gives the view a tab, and the shortcut `g` and then this key.
 * @property {(caller: Caller) => boolean} allowed
 * @property {(visit: Visit) => Child} render
 */

/**
 * @typedef {object} Visit One stay on a view.
 * @property {Caller} caller
 * @property {string} id The `:id` of the address.
 * @property {URLSearchParams} query
 * @property {AbortSignal} signal Fires on leaving, and ends every request and listener of the view.
 */

/**
 * @typedef {object} ScopeStay What the parts of a scope's page get, besides the visit.
 * @property {Scope} scope The latest record.
 * @property {boolean} deleted The parts are made anew when this changes.
 * @property {(watcher: (scope: Scope) => void) => void} watch Calls it with each record that is read.
 * @property {() => void} refresh Reads the record now.
 */
/** @typedef {Visit & ScopeStay} ScopeVisit */

/** @typedef {Node | string | null | undefined | false} Item */
/** @typedef {Item | Item[]} Child */

/**
 * @template T
 * @typedef {{items: T[], next: string | null}} Page
 */

/**
 * @typedef {{name: string | null, role: string, tenant: string | null, subject: string | null,
 *   scope_id: string | null, owner_id: string | null, actions: string[]}} Caller
 *
 * @typedef {{command_id: string | null, command: string | null}} Asker
 *
 * @typedef {{host: string, port: number, method?: string | null, path?: string | null}} Target A host, or a request to it.
 *
 * @typedef {Asker & Target & {id: string, scope_id: string, thread_id: string, subject: string | null,
 *   secrets: string[], state: string, waiting: number, other_commands: Asker[], decision: string | null,
 *   decided_by: string | null, decided_key_id: string | null, decided_role: string | null, by_rule: boolean,
 *   on_behalf_of: string | null,
 *   decided_at: string | null, reason: string | null, grant: {state: string} | null, temporary_seconds: number,
 *   held_until: string, created_at: string, expires_at: string}} Approval
 *
 * @typedef {Target & {id: string, once: boolean, created_at: string, expires_at: string | null}} Grant
 *
 * @typedef {{effect: string, methods?: string[], host: string, path?: string}} RequestRule
 *
 * @typedef {{mode: string, allow?: string[], deny?: string[], requests: RequestRule[], approval?: string}} Network
 *
 * @typedef {{name: string, subject: string | null, hosts: string[], header: string, updated_at: string,
 *   last_used_at: string | null}} Secret
 *
 * @typedef {{id: string, thread_id: string, subject: string | null, state: string, profile: string,
 *   primary_owner_id: string, primary_thread_id: string, image: {name: string, digest: string},
 *   limits: {cpus: number, memory_mb: number, pids: number, disk_mb: number}, network: Network, secrets: string[],
 *   sandbox: {state: string, asleep: boolean}, paused: boolean, worker_down: boolean, revision: number,
 *   checkpoint: {taken_at: string, current: boolean} | null, save_error: {detail: string, since: string} | null,
 *   from_snapshot: string | null, template: {name: string, version: number} | null,
 *   created_at: string, expires_at: string | null}} Scope
 *
 * @typedef {{id: string, name: string, version: number, subject: string | null, image: {name: string}, network: Network,
 *   services: string[], size_bytes: number, fetched: boolean, created_at: string}} Template
 *
 * @typedef {{id: string, automatic: boolean, size_bytes: number, taken_at: string}} Checkpoint
 * @typedef {{id: string, url: string | null, expires_at: string, port: number, public: boolean}} Preview
 * @typedef {{id: string, url: string | null, expires_at: string, path: string, method: "GET" | "PUT", max_bytes: number | null}} Link
 *
 * @typedef {{id: string, root: string, entries: number, git_revision: string | null, created_at: string}} Snapshot
 *
 * @typedef {{path: string, path_base64?: string, change: "added" | "modified" | "deleted", kind: string,
 *   mode?: number, symlink_target?: string, symlink_target_base64?: string, old_kind?: string, old_mode?: number,
 *   old_symlink_target?: string, old_symlink_target_base64?: string, folded?: number}} Change
 *
 * @typedef {Page<Change> & {total: number, excluded: number}} Changes
 *
 * @typedef {{id: string, scope_id: string, subject: string | null, command: string, state: string,
 *   exit_code: number | null, oom_killed: boolean, truncated: boolean, error: string | null,
 *   thread_id?: string | null, service: string | null, context?: string, language?: string, output_capped: boolean, output_pruned?: boolean,
 *   refusals: Refusal[], limits_hit: string[], restarted: boolean, started_at: string, finished_at: string | null}} Command
 *
 * @typedef {Target & {reason: string, note: string | null}} Refusal
 *
 * @typedef {{name: string, command: string, port: number | null, command_id: string | null, restarts: number,
 *   state: "starting" | "running" | "ready" | "restarting" | "stopped"}} Service
 *
 * @typedef {{subject?: string | null, day?: string, cpu_seconds: number, memory_mb_seconds: number, sandbox_seconds: number,
 *   stored_bytes: number, bytes_sent: number, bytes_received: number, commands: number}} Usage
 *
 * @typedef {{taken_at: string, cpus_used: number, cpus: number, memory_bytes: number, memory_limit_bytes: number,
 *   processes: number | null, disk_bytes: number, disk_limit_bytes: number}} Sample
 *
 * @typedef {{id: string, url: string, types: string[], enabled: boolean, disabled_reason: string | null,
 *   failing_since: string | null, last_error: string | null, last_delivered_at: string | null}} Webhook
 *
 * @typedef {{event_id: string, type: string, attempt: number, status: number | null, error: string | null, seconds: number,
 *   attempted_at: string}} Delivery
 *
 * @typedef {{id: number, created_at: string, key_id: string | null, key_name: string | null, role: string | null,
 *   subject: string | null, scope_id: string | null, action: string, operation: string, resource: string,
 *   thread_id: string | null, decision: string, reason: string}} Decision
 *
 * @typedef {{id: string, name: string, state: string, url: string | null, runtime: string | null,
 *   capacity: number, sandboxes: number, images: string[], draining: boolean, disks: number, unsaved_disks: number,
 *   free_memory_mb: number | null, free_disk_mb: number | null, protocol_mismatch: string | null, seen_at: string | null}} Worker
 *
 * @typedef {{id: string, name: string, isolation: string, profile: string, network: Network,
 *   quotas: Record<string, number | null>, created_at: string}} Tenant
 *
 * @typedef {{id: string, name: string, digest: string, state: string, default: boolean, done_bytes: number,
 *   total_bytes: number, error: string | null, tenants?: string[] | null, warnings: string[],
 *   replaced_at: string | null, created_at: string}} Image
 */

export {};
