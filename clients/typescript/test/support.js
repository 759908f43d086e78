import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { protect } from "remit-client";

export const root = fileURLToPath(new URL("../../../", import.meta.url));
const binary = process.env.TEST_BINARY ?? join(root, "target/debug/remit");

/** Serves the example shop until the test ends. */
export async function serve(t, ...flags) {
  const folder = mkdtempSync(join(tmpdir(), "remit-client-"));
  const listeners = ["--listen", "127.0.0.1:0", "--http-listen", "127.0.0.1:0"];
  const args = ["serve", ...listeners, "--log-format", "json", "--bundle", join(root, "examples/shop"), ...flags];
  const child = spawn(binary, args, { cwd: folder, env: {}, stdio: ["ignore", "ignore", "pipe"], timeout: 120_000 });
  const exited = once(child, "exit");
  const stop = () => {
    child.kill("SIGKILL");
    return exited;
  };
  t.after(() => stop().then(() => rmSync(folder, { recursive: true })));
  const { grpc, http } = await ready(child.stderr);
  const keyFile = join(folder, "remit-data/admin.key");
  const env = { REMIT_ADDR: grpc, REMIT_API_KEY_FILE: keyFile };
  const cli = (...words) => execFileSync(binary, [...words, "-o", "json"], { cwd: folder, env, stdio: "pipe" });
  const url = `http://${http}`;
  const admin = async (method, route, body) => {
    const headers = { authorization: `Bearer ${readFileSync(keyFile, "utf8").trim()}` };
    const response = await fetch(`${url}/v1/${route}`, { method, headers, body: JSON.stringify(body) });
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  };
  const apiKey = JSON.parse(cli("keys", "create", "gateway", "--scope", "decide")).secret;
  return { connection: { url, apiKey }, folder, keyFile, admin, cli, stop };
}

async function ready(stderr) {
  const lines = [];
  for await (const line of createInterface(stderr)) {
    lines.push(line);
    if (!line.includes('"ready"')) continue;
    stderr.resume();
    return JSON.parse(line);
  }
  throw new Error(`the server did not start:\n${lines.join("\n")}`);
}

/** Stands in for a server that misbehaves. */
export async function mock(t, handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  t.after(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}`, apiKey: "test" };
}

/** A protected agent whose tools return their arguments, and note them in `ran`. */
export function shopAgent(options, name = "finance-agent") {
  const ran = [];
  const tool = (args) => {
    ran.push(args);
    return args;
  };
  return protect({ name, ran, tools: { refund_customer: tool, order_lookup: tool } }, options);
}

export function blockRule(field, operator, value) {
  // biome-ignore lint/suspicious/noThenProperty: it is the rule language's key
  return { when: { field, operator, value }, then: { decision: "BLOCK", reason: "Not this one." } };
}
