// Reads {client, server, calls} from stdin, makes the calls with that official client, and prints what it saw.

const { readFileSync } = require("node:fs");
const { pathToFileURL } = require("node:url");

const info = { name: "remit-tests", version: "1" };
const capabilities = { roots: {}, sampling: {} };

const clients = {
  sdk() {
    const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
    const types = require("@modelcontextprotocol/sdk/types.js");
    const client = new Client(info, { capabilities });
    return {
      client,
      stdio: require("@modelcontextprotocol/sdk/client/stdio.js"),
      requests: { roots: types.ListRootsRequestSchema, sampling: types.CreateMessageRequestSchema },
      call: (params, options) => client.callTool(params, undefined, options),
    };
  },
  // It offers the 2026 revision first.
  client() {
    const { Client } = require("@modelcontextprotocol/client");
    const client = new Client(info, { capabilities, versionNegotiation: { mode: "auto" } });
    return {
      client,
      stdio: require("@modelcontextprotocol/client/stdio"),
      requests: { roots: "roots/list", sampling: "sampling/createMessage" },
      call: (params, options) => client.callTool(params, options),
    };
  },
};

async function main() {
  const job = JSON.parse(readFileSync(0, "utf8"));
  const { client, stdio, requests, call } = clients[job.client]();
  const seen = { calls: [], progress: 0, asked_for_roots: false };
  client.setRequestHandler(requests.roots, () => {
    seen.asked_for_roots = true;
    return { roots: [{ uri: pathToFileURL(__dirname).href }] };
  });
  client.setRequestHandler(requests.sampling, () => ({
    model: "none",
    role: "assistant",
    content: { type: "text", text: "sampled by the client" },
  }));
  await client.connect(new stdio.StdioClientTransport(job.server));
  seen.tools = (await client.listTools()).tools.map((tool) => tool.name);
  for (const params of job.calls) {
    seen.calls.push({ result: await call(params, { onprogress: () => seen.progress++ }) });
  }
  await client.close();
  console.log(JSON.stringify(seen));
}

main();
