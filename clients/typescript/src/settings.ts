// The client's options, and their defaults from the environment.

import { header } from "./call.js";
import { ConfigurationError } from "./errors.js";

export interface ClientOptions {
  /** By default PADDOCK_URL. */
  url?: string;
  /** By default PADDOCK_KEY. Give a web page only a key that is bound to its user's scope, and that expires. */
  key?: string;
  /** The seconds of silence that end a connection: 60. It does not limit a command. */
  timeout?: number;
  /** How long a failing call is tried again: 15 seconds. 0 means never. */
  retry_seconds?: number;
  /** Lets the holder of the `workspace-cutover` lock through. */
  lock_operation?: string;
  /** Allows an http:// URL that is not on loopback. By default PADDOCK_ALLOW_PLAINTEXT. */
  allow_plaintext?: boolean;
  /** Your own `fetch`, for a private authority or a proxy. */
  fetch?: (url: string, init: RequestInit) => Promise<Response>;
}

export interface Settings {
  url: string;
  headers: Record<string, string>;
  timeout: number;
  retrySeconds: number;
  fetch: (url: string, init: RequestInit) => Promise<Response>;
}

const { process } = globalThis as { process?: { env?: Record<string, string | undefined> } };

function setting(given: string | undefined, name: string): string {
  const variable = `PADDOCK_${name.toUpperCase()}`;
  const value = (given ?? process?.env?.[variable] ?? "").trim();
  if (!value) throw new ConfigurationError(`set ${variable}, or pass \`${name}\` to the client`);
  return value;
}

function parseUrl(text: string): URL {
  try {
    if (/^https?:\/\/[^\s@?#]+$/i.test(text)) return new URL(text);
  } catch {
    // Its own message would quote the text, which may be a key that was put in the wrong place.
  }
  throw new ConfigurationError("Paddock's URL must look like https://HOST or http://HOST:PORT");
}

function baseUrl(options: ClientOptions): string {
  const url = parseUrl(setting(options.url, "url"));
  const secure = url.protocol === "https:" || /^(localhost|127(\.\d+){3}|\[::1\])$/.test(url.hostname);
  const waived =
    options.allow_plaintext ?? /^\s*(1|true|yes|on)\s*$/i.test(process?.env?.PADDOCK_ALLOW_PLAINTEXT ?? "");
  if (!secure && !waived) {
    throw new ConfigurationError(
      "Paddock's URL is not on loopback, and would get the key unencrypted; " +
        "use https://, or set PADDOCK_ALLOW_PLAINTEXT=1",
    );
  }
  return url.href.replace(/\/+$/, "");
}

export function resolveSettings(options: ClientOptions): Settings {
  const key = setting(options.key, "key");
  // Checked here because fetch would quote a bad header's value in its error.
  if (!/^[!-~]+$/.test(key)) {
    throw new ConfigurationError("Paddock's key holds a space or a stray character; copy it again");
  }
  const { timeout = 60, retry_seconds: retrySeconds = 15 } = options;
  if (!(timeout > 0 && retrySeconds >= 0)) {
    throw new ConfigurationError("`timeout` must be above 0, and `retry_seconds` 0 or more");
  }
  return {
    url: baseUrl(options),
    headers: { Authorization: `Bearer ${key}`, ...header("Paddock-Lock-Operation", options.lock_operation) },
    timeout,
    retrySeconds,
    // A browser's fetch refuses to be called as another object's method.
    fetch: (url, init) => (options.fetch ?? fetch)(url, init),
  };
}
