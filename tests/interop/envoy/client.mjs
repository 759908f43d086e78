// Prints what an official TypeScript client sees. Usage, in a folder of certificates: client.mjs URL MAJOR REVISION

import { readFileSync } from "node:fs";
import * as v2 from "@modelcontextprotocol/client";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { Agent, fetch } from "undici";

const [url, major, revision] = process.argv.slice(2);
const sdk = major === "1" ? { Client, StreamableHTTPClientTransport } : v2;
const [ca, cert, key] = ["ca.pem", "cert.pem", "key.pem"].map((name) => readFileSync(name));
const dispatcher = new Agent({ connect: { ca, cert, key } });
const transport = new sdk.StreamableHTTPClientTransport(new URL(url), {
  fetch: (input, init) => fetch(input, { ...init, dispatcher }),
  requestInit: { headers: { "x-remit-agent": "forged" } },
});
const options = revision.startsWith("2025") ? {} : { versionNegotiation: { mode: "auto" } };
const client = new sdk.Client({ name: "interop", version: "1" }, options);
await client.connect(transport);

const { tools } = await client.listTools();
const seen = { revision: transport.protocolVersion, tools: tools.map((tool) => tool.name), calls: [] };
const call = async (name, args) => seen.calls.push(await client.callTool({ name, arguments: args }));

await call("refund", { amount: 40 });
await call("refund", { amount: 900 });
await call("wipe", {});
seen.resources = await client.listResources().catch((error) => error.message);
await call("refund", { amount: 40 });

await transport.terminateSession();
await client.close();
await dispatcher.destroy();
console.log(JSON.stringify(seen));
