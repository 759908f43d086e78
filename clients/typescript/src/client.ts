import { RemitError } from "./error.js";
import { Passports, type PrivateKey } from "./passports.js";
import type { Reply } from "./reply.js";
import { Transport, type TransportOptions } from "./transport.js";

export interface ClientOptions extends TransportOptions {
  /** The agent's Ed25519 key, as PEM or a `KeyObject`. With it, every call carries a passport. */
  privateKey?: PrivateKey;
}

export interface CallOptions {
  sessionId?: string;
  delegationId?: string;
  /** What rules read as `context.*`. */
  context?: Record<string, unknown>;
  /** The URL or `host[:port]` that the call will reach. */
  destination?: string;
}

export interface AuthorizedTool {
  key: string;
  name: string;
  capability: string;
  status: string;
}

export interface UnauthorizedTool {
  key: string;
  code: string;
  reason: string;
}

/** What an agent holds now. It is advice: every call is still decided. */
export interface Handshake {
  capabilities: string[];
  /** The config of each grant that has one, by capability. */
  configs: Record<string, unknown>;
  features: string[];
  authorizedTools: AuthorizedTool[];
  unauthorizedTools: UnauthorizedTool[];
}

/** Asks Remit about one agent. */
export class Client {
  readonly #agent: string;
  readonly #transport: Transport;
  readonly #passports: Passports | undefined;

  constructor(agent: string, { privateKey, ...options }: ClientOptions) {
    this.#agent = agent;
    this.#transport = new Transport(options);
    this.#passports = privateKey === undefined ? undefined : new Passports(this.#transport, agent, privateKey);
  }

  /** Returns only if Remit allows the call. */
  async authorize(tool: string, argumentsJson: string, call: CallOptions): Promise<void> {
    const { context, destination } = call;
    const request = { ...this.#subject(call), tool, arguments_json: argumentsJson, context, destination };
    const ask = (passport?: string): Promise<Reply> => this.#transport.post("decide", { ...request, passport });
    const passport = await this.#passports?.current();
    let reply = await ask(passport);
    // A passport can be ended early. This refusal charges no limit, so asking once more is safe.
    if (this.#passports && reply.text("code") === "IDENTITY_INVALID") {
      reply = await ask(await this.#passports.current(passport));
    }
    const decision = reply.text("decision");
    const code = reply.text("code");
    if (decision === "ALLOW" && code === "ALLOWED") return;
    if (decision !== "BLOCK" && decision !== "REQUIRE_APPROVAL") {
      throw new RemitError({ code: "UNAVAILABLE", reason: "Remit's reply holds no decision that this client knows" });
    }
    throw new RemitError({
      decision,
      code,
      reason: reply.text("reason"),
      ruleId: reply.optionalText("rule_id"),
      decisionId: reply.optionalText("decision_id"),
      approvalId: reply.optionalText("approval_id"),
    });
  }

  async handshake(declaredTools: readonly string[], call: CallOptions): Promise<Handshake> {
    const reply = await this.#transport.post("handshake", {
      ...this.#subject(call),
      ...(await this.#passports?.proof()),
      declared_tools: declaredTools,
    });
    return {
      capabilities: reply.texts("capabilities"),
      configs: reply.object("configs"),
      features: reply.texts("features"),
      authorizedTools: reply.replies("authorized_tools").map((tool) => ({
        key: tool.text("key"),
        name: tool.text("name"),
        capability: tool.text("capability"),
        status: tool.text("status"),
      })),
      unauthorizedTools: reply.replies("unauthorized_tools").map((tool) => ({
        key: tool.text("key"),
        code: tool.text("code"),
        reason: tool.text("reason"),
      })),
    };
  }

  #subject({ sessionId, delegationId }: CallOptions): object {
    return { agent: this.#agent, session_id: sessionId, delegation_id: delegationId };
  }
}
