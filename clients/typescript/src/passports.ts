import { createPrivateKey, KeyObject, sign } from "node:crypto";
import type { Transport } from "./transport.js";

export type PrivateKey = string | Buffer | KeyObject;

/** Earns an agent's passports, and renews them on use. It sets no timer, so it keeps no process alive. */
export class Passports {
  readonly #transport: Transport;
  readonly #agent: string;
  readonly #key: KeyObject;
  #held: { passport: string; renewAt: number } | undefined;
  #renewal: Promise<string> | undefined;

  constructor(transport: Transport, agent: string, key: PrivateKey) {
    this.#transport = transport;
    this.#agent = agent;
    this.#key = readKey(key);
  }

  /** A passport that is not near its end, and is not the one that was `rejected`. Callers share one renewal. */
  async current(rejected?: string): Promise<string> {
    const held = this.#held;
    if (held && held.passport !== rejected && Date.now() < held.renewAt) return held.passport;
    this.#renewal ??= this.#renew().finally(() => {
      this.#renewal = undefined;
    });
    return this.#renewal;
  }

  /** The fields that prove the agent's identity in one handshake. */
  async proof(): Promise<{ challenge: string; signature: string }> {
    const challenge = (await this.#transport.post("challenge", { agent: this.#agent })).text("challenge");
    return { challenge, signature: sign(null, Buffer.from(challenge), this.#key).toString("base64") };
  }

  async #renew(): Promise<string> {
    const reply = await this.#transport.post("handshake", { agent: this.#agent, ...(await this.proof()) });
    const passport = reply.text("passport");
    const expiresAt = Date.parse(reply.text("passport_expires_at"));
    this.#held = { passport, renewAt: (Date.now() + expiresAt) / 2 };
    return passport;
  }
}

function readKey(source: PrivateKey): KeyObject {
  const problem =
    "privateKey: expected an Ed25519 private key, such as the contents of the file that `remit init` writes";
  let key: KeyObject;
  try {
    key = source instanceof KeyObject ? source : createPrivateKey(source);
  } catch (cause) {
    throw new TypeError(problem, { cause });
  }
  if (key.type !== "private" || key.asymmetricKeyType !== "ed25519") throw new TypeError(problem);
  return key;
}
