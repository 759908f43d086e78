import { readFileSync } from "node:fs";
import { RemitError } from "./error.js";
import { snapshot, stringify } from "./json.js";
import { Reply } from "./reply.js";

export interface TransportOptions {
  /** Remit's HTTP listener. The default is `http://127.0.0.1:50052`. */
  url?: string;
  /** A key with the `decide` scope. The default is `REMIT_API_KEY`, or the file that `REMIT_API_KEY_FILE` names. */
  apiKey?: string;
  /** Allows `http://` beyond loopback, for a network that is already encrypted. */
  allowPlaintext?: boolean;
  /** How long to wait for each reply. The default is 5000. */
  timeoutMs?: number;
}

// URL has already put every spelling of an address into its usual form.
const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;
const STATUS_CODES: Record<number, string> = {
  400: "INVALID_REQUEST",
  401: "UNAUTHENTICATED",
  403: "PERMISSION_DENIED",
};

/** Posts to Remit's REST routes. Every failure is a `RemitError`. */
export class Transport {
  readonly #base: string;
  readonly #apiKey: string;
  readonly #timeoutMs: number;

  constructor({ url = "http://127.0.0.1:50052", apiKey, allowPlaintext, timeoutMs = 5000 }: TransportOptions) {
    if (!Number.isInteger(timeoutMs) || timeoutMs <= 0) throw new TypeError("timeoutMs: expected a positive integer");
    this.#base = baseUrl(url, allowPlaintext === true);
    this.#apiKey = (apiKey ?? keyFromEnvironment()).trim();
    this.#timeoutMs = timeoutMs;
    // fetch would quote a malformed key in its error.
    if (!/^[!-~]+$/.test(this.#apiKey)) throw new TypeError("the API key must be one word of printable ASCII");
  }

  async post(route: string, request: object): Promise<Reply> {
    const { status, body } = await this.#exchange(route, stringify(snapshot(request, "request")));
    const reply = new Reply(body);
    if (status === 200) return reply;
    throw new RemitError({
      code: STATUS_CODES[status] ?? "UNAVAILABLE",
      reason: reply.optionalText("error") ?? `HTTP status ${status}`,
    });
  }

  async #exchange(route: string, body: string): Promise<{ status: number; body: unknown }> {
    const signal = AbortSignal.timeout(this.#timeoutMs);
    try {
      const response = await fetch(`${this.#base}/v1/${route}`, {
        method: "POST",
        headers: { authorization: `Bearer ${this.#apiKey}`, "content-type": "application/json" },
        body,
        signal,
        // A redirect would hand the arguments and the passport, and the decision, to someone else.
        redirect: "error",
      });
      return { status: response.status, body: await response.json() };
    } catch (cause) {
      const detail = signal.aborted ? `waited ${this.#timeoutMs} ms` : String((cause as Error).cause ?? cause);
      const reason = `No usable reply from Remit's HTTP listener at ${this.#base}: ${detail}`;
      throw new RemitError({ code: "UNAVAILABLE", reason }, { cause });
    }
  }
}

export function baseUrl(url: string, allowPlaintext: boolean): string {
  if (!/^https?:\/\//i.test(url) || !URL.canParse(url)) throw new TypeError("url: expected http(s)://host:port");
  const { protocol, hostname, origin, pathname } = new URL(url);
  if (protocol === "http:" && !LOOPBACK.test(hostname) && !allowPlaintext) {
    throw new TypeError(`url: ${origin} would carry the API key unencrypted. Use https://, or set allowPlaintext`);
  }
  return origin + pathname.replace(/\/$/, "");
}

function keyFromEnvironment(): string {
  const { REMIT_API_KEY: key, REMIT_API_KEY_FILE: file } = process.env;
  if (key) return key;
  if (file) return readFileSync(file, "utf8");
  throw new TypeError("there is no API key: pass apiKey, or set REMIT_API_KEY or REMIT_API_KEY_FILE");
}
