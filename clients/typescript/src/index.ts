export type { AuthorizedTool, CallOptions, ClientOptions, Handshake, UnauthorizedTool } from "./client.js";
export { RemitError } from "./error.js";
export type { Agent, ProtectedAgent, ProtectOptions, Tool } from "./protect.js";
export { protect } from "./protect.js";
