import assert from "node:assert/strict";
import { generateKeyPairSync } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { serve, shopAgent } from "./support.js";

async function servePayer(t, flags = "") {
  const server = await serve(t);
  server.cli(...`init --name payer --capability order.read --tool order_lookup --require-passport${flags}`.split(" "));
  return { ...server, options: { ...server.connection, privateKey: readFileSync(join(server.folder, "payer.key")) } };
}

test("only the agent's own key earns a passport", async (t) => {
  const { connection, options } = await servePayer(t);
  const agent = shopAgent(options, "payer");
  assert.deepEqual(await agent.tools.order_lookup(), {});
  assert.deepEqual((await agent.handshake()).capabilities, ["order.read"]);
  await assert.rejects(shopAgent(connection, "payer").tools.order_lookup(), { code: "IDENTITY_INVALID" });
  const other = shopAgent({ ...connection, privateKey: generateKeyPairSync("ed25519").privateKey }, "payer");
  await assert.rejects(other.tools.order_lookup(), { code: "PERMISSION_DENIED", reason: /IDENTITY_INVALID/ });
  assert.throws(() => shopAgent({ ...connection, privateKey: "payer.key" }), /privateKey: expected/);
});

test("a passport is shared, and renewed before it runs out", async (t) => {
  const agent = shopAgent((await servePayer(t)).options, "payer");
  const { mock: requests } = t.mock.method(globalThis, "fetch");
  const handshakes = () => requests.calls.filter((call) => call.arguments[0].endsWith("/handshake")).length;
  await Promise.all(Array.from({ length: 8 }, () => agent.tools.order_lookup()));
  await agent.tools.order_lookup();
  assert.equal(handshakes(), 1);
  const inTenMinutes = Date.now() + 600_000;
  t.mock.method(Date, "now", () => inTenMinutes);
  await agent.tools.order_lookup();
  assert.equal(handshakes(), 2);
});

test("a revoked passport is replaced, unless the agent is suspended", async (t) => {
  const { options, cli, admin } = await servePayer(t);
  const agent = shopAgent(options, "payer");
  await agent.tools.order_lookup();
  cli("keys", "rotate-signing", "--revoke-passports");
  await agent.tools.order_lookup();
  await admin("PATCH", "agents/payer", { status: "SUSPENDED" });
  await assert.rejects(agent.tools.order_lookup(), /AGENT_SUSPENDED/);
  await admin("PATCH", "agents/payer", { status: "ACTIVE" });
  await agent.tools.order_lookup();
  assert.equal(agent.ran.length, 3);
});

test("an agent that needs a delegation can earn a passport", async (t) => {
  const { options, cli } = await servePayer(t, " --require-delegation");
  const grant = cli(
    ..."delegations create --from-person ops --to payer --capability order.read --expires 1h".split(" "),
  );
  const agent = shopAgent({ ...options, delegationId: JSON.parse(grant).id }, "payer");
  assert.deepEqual(await agent.tools.order_lookup(), {});
});
