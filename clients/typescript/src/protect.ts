import { type CallOptions, Client, type ClientOptions, type Handshake } from "./client.js";
import { isPlainObject, snapshot, stringify } from "./json.js";

/** A function of one object of arguments, or an object whose `execute` takes that first. */
export type Tool = ((args: never) => unknown) | { execute(args: never, ...rest: never[]): unknown };

export interface Agent {
  /** The agent's name or id in Remit. */
  name: string;
  /** Its tools, by their keys in Remit. */
  tools: Record<string, Tool>;
}

export interface ProtectOptions extends ClientOptions, CallOptions {
  /** The keys that a handshake checks. The default is those of `agent.tools`. */
  declaredTools?: readonly string[];
  /** Handshakes at once, and warns of each declared tool that is not authorized. */
  eagerHandshake?: boolean;
  /** The default is `process.emitWarning`. */
  onWarning?: (message: string) => void;
  /** Options for one call, which replace the fixed ones of the same name. */
  perCall?: (tool: string) => CallOptions;
}

type Asynchronous<F> = F extends (...args: infer A) => infer R ? (...args: A) => Promise<Awaited<R>> : never;
type Guarded<T> = T extends { execute: infer F } ? Omit<T, "execute"> & { execute: Asynchronous<F> } : Asynchronous<T>;

export type ProtectedAgent<A extends Agent> = Omit<A, "tools"> & {
  readonly tools: { readonly [Key in keyof A["tools"]]: Guarded<A["tools"][Key]> };
  handshake(): Promise<Handshake>;
};

/**
 * Makes each of the agent's tools ask Remit before it runs, and throw `RemitError` unless the answer is ALLOW.
 * It changes and returns the same object: a copy would leave the agent's own methods holding unguarded tools.
 */
export function protect<A extends Agent>(agent: A, options: ProtectOptions = {}): ProtectedAgent<A> {
  if (typeof agent.name !== "string" || !agent.name) throw new TypeError("agent.name: expected its name in Remit");
  if (!isPlainObject(agent.tools)) throw new TypeError("agent.tools: expected an object of tools by key");
  if ("handshake" in agent) throw new TypeError("the agent already has a handshake method: is it protected already?");
  const client = new Client(agent.name, options);

  const admit = async (key: string, args: unknown = {}): Promise<unknown> => {
    const decided = snapshot(args, "arguments");
    // An undefined from perCall must not shed a fixed session or delegation.
    const overrides = Object.entries(options.perCall?.(key) ?? {}).filter(([, value]) => value !== undefined);
    await client.authorize(key, stringify(decided), { ...options, ...Object.fromEntries(overrides) });
    return decided;
  };
  const tools = Object.entries(agent.tools).map(([key, tool]) => [key, guard(key, tool, admit)]);
  const handshake = (): Promise<Handshake> =>
    client.handshake(options.declaredTools ?? Object.keys(agent.tools), options);

  Object.defineProperties(agent, {
    // Frozen, so that no tool can be added later and run undecided.
    tools: { value: Object.freeze(Object.fromEntries(tools)), writable: false },
    handshake: { value: handshake },
  });
  if (options.eagerHandshake) void warnAtStartUp(handshake(), options.onWarning ?? emitWarning);
  return agent as unknown as ProtectedAgent<A>;
}

function guard(key: string, tool: Tool, admit: (key: string, args: unknown) => Promise<unknown>): Tool {
  if (typeof tool === "function") return async (args: unknown) => tool((await admit(key, args)) as never);
  if (typeof tool?.execute !== "function") {
    throw new TypeError(`agent.tools.${key}: expected a function, or an object with an execute method`);
  }
  return {
    ...tool,
    execute: async (args: unknown, ...rest: never[]) => tool.execute((await admit(key, args)) as never, ...rest),
  };
}

async function warnAtStartUp(handshake: Promise<Handshake>, warn: (message: string) => void): Promise<void> {
  const warnings = await handshake.then(
    ({ unauthorizedTools }) =>
      unauthorizedTools.map(({ key, code }) => `The tool ${JSON.stringify(key)} is not authorized (${code})`),
    (error: Error) => [`The handshake failed: ${JSON.stringify(error.message)}`],
  );
  for (const warning of warnings) warn(warning);
}

function emitWarning(message: string): void {
  process.emitWarning(message, "RemitWarning");
}
