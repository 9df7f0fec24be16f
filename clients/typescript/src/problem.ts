// Turns answers and failures of the network into the classes of errors.ts, and sorts those for the retries.

import { toText } from "./bytes.js";
import * as errors from "./errors.js";
import type { Problem } from "./types.js";

const CLASSES = new Map<string, typeof errors.PaddockError>(
  Object.values(errors).map((kind) => [new kind().code, kind]),
);
CLASSES.delete("error");

export function fromProblem(problem: Problem): errors.PaddockError {
  const error = new (CLASSES.get(problem.code) ?? errors.PaddockError)(problem.detail || problem.code);
  return Object.assign(error, { code: problem.code, status: problem.status, problem });
}

function parseProblem(body: Uint8Array): Problem | undefined {
  try {
    const problem = JSON.parse(toText(body)) as Problem;
    return typeof problem.code === "string" ? problem : undefined;
  } catch {
    return undefined;
  }
}

export function fromResponse(url: string, response: Response, body: Uint8Array): errors.PaddockError {
  const problem = parseProblem(body);
  // A browser hides the status of a redirect.
  const answer = response.type === "opaqueredirect" ? "with a redirect" : response.status;
  const error = problem
    ? fromProblem(problem)
    : new errors.UnexpectedResponse(
        `${url} answered ${answer} without a problem document; check the URL and any proxy on the way`,
      );
  const retryAfter = response.headers.get("Retry-After") ?? "";
  error.status = response.status;
  if (/^\d+$/.test(retryAfter)) error.retry_after = Number(retryAfter);
  return error;
}

/** Node's code for a failure of the network, such as ECONNREFUSED. A browser gives none. */
export function networkCode(error: unknown): string {
  if (!(error instanceof Error)) return "";
  const { code } = error as { code?: unknown };
  return networkCode(error.cause) || (typeof code === "string" && !(error instanceof errors.PaddockError) ? code : "");
}

export function isBadCertificate(error: errors.PaddockError): boolean {
  return /CERT|UNABLE_TO_VERIFY/.test(networkCode(error));
}

/** Whether the request is known not to have been carried out. */
export function hadNoEffect(error: errors.PaddockError): boolean {
  return (
    isTurnedAway(error) ||
    isBadCertificate(error) ||
    ["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN", "UND_ERR_CONNECT_TIMEOUT"].includes(networkCode(error))
  );
}

function isTurnedAway(error: errors.PaddockError): boolean {
  return ["rate_limited", "cutover_in_progress", "no_capacity"].includes(error.code);
}

/** Whether the same call may well succeed in a moment. */
export function isTransient(error: errors.PaddockError): boolean {
  return (
    !isBadCertificate(error) &&
    (isTurnedAway(error) ||
      [502, 503, 504].includes(error.status ?? 0) ||
      ["connection_failed", "database_unavailable", "database_timeout", "worker_unavailable"].includes(error.code))
  );
}
