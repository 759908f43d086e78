import assert from "node:assert/strict";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { protect, RemitError } from "remit-client";
import { blockRule, serve, shopAgent } from "./support.js";

test("start-up warns of a declared tool, and the handshake is never a cache", async (t) => {
  const { connection, admin } = await serve(t);
  await admin("POST", "agents", { name: "new", capabilities: ["refund.create", "order.read"] });
  await admin("POST", "tools/refund_customer/agents", { agent_id: "new" });
  const declaredTools = ["refund_customer", "order_lookup"];
  const agent = shopAgent({ ...connection, declaredTools, eagerHandshake: true }, "new");
  const [warning] = await once(process, "warning");
  assert.equal(warning.message, 'The tool "order_lookup" is not authorized (TOOL_NOT_AUTHORIZED)');

  const { capabilities, authorizedTools } = await agent.handshake();
  assert.deepEqual(capabilities, ["refund.create", "order.read"]);
  assert.deepEqual(authorizedTools, [
    { key: "refund_customer", name: "Refund a customer order", capability: "refund.create", status: "ENABLED" },
  ]);

  await agent.tools.refund_customer({ amount: 40 });
  await admin("PATCH", "agents/new", { tools: ["order_lookup"] });
  await assert.rejects(agent.tools.refund_customer({ amount: 40 }), { code: "TOOL_NOT_AUTHORIZED" });
  await agent.tools.order_lookup();
  assert.deepEqual(agent.ran, [{ amount: 40 }, {}]);
});

test("a refusal is a typed error, and the tool does not run", async (t) => {
  const agent = shopAgent((await serve(t)).connection);
  await assert.rejects(agent.tools.refund_customer({ amount: 9000 }), RemitError);
  await assert.rejects(agent.tools.refund_customer({ amount: 9000 }), {
    decision: "BLOCK",
    code: "POLICY_BLOCKED",
    reason: "Refunds over 5000 are not allowed.",
    ruleId: "refund-cap",
    decisionId: /./,
  });
  await assert.rejects(agent.tools.refund_customer({ amount: 600 }), {
    decision: "REQUIRE_APPROVAL",
    code: "APPROVAL_REQUIRED",
    ruleId: "big-refunds",
  });
  assert.deepEqual(agent.ran, []);
});

test("the tool gets the very arguments that were decided", async (t) => {
  const { connection, cli, folder } = await serve(t);
  const agent = shopAgent(connection);
  const args = { amount: 40, items: [{ qty: 1 }], note: undefined };
  const call = agent.tools.refund_customer(args);
  args.amount = 9000;
  args.items[0].qty = 2;
  assert.deepEqual(await call, { amount: 40, items: [{ qty: 1 }] });

  const amounts = [40, 9000];
  const shifting = Object.defineProperty({}, "amount", { enumerable: true, get: () => amounts.shift() });
  assert.deepEqual(await agent.tools.refund_customer(shifting), { amount: 40 });

  // No double is 2^53 + 1, so a rule and a call agree on it only if every digit arrives.
  const id = 2n ** 53n + 1n;
  const rule = `{id: odd, when: {field: arguments.id, operator: eq, value: ${id}}, then: {decision: BLOCK, reason: Odd.}}`;
  writeFileSync(join(folder, "odd.yaml"), `rules: [${rule}]`);
  cli("apply", "odd.yaml");
  await assert.rejects(agent.tools.order_lookup({ id }), { code: "POLICY_BLOCKED" });
  assert.deepEqual(await agent.tools.order_lookup({ id: id - 1n }), { id: id - 1n });
});

test("arguments that JSON would alter are refused, with their place", async (t) => {
  const agent = shopAgent((await serve(t)).connection);
  const cycle = {};
  cycle.self = cycle;
  for (const value of [Number.NaN, new Date(), new Map(), () => 1, undefined, cycle, { toJSON: () => 1 }]) {
    const refusal = { code: "INVALID_REQUEST", reason: /^arguments\.items\[0\]/ };
    await assert.rejects(agent.tools.order_lookup({ items: [value] }), refusal);
  }
  for (const args of ["text", null, [1]]) {
    await assert.rejects(agent.tools.order_lookup(args), { code: "INVALID_REQUEST" });
  }
  assert.deepEqual(agent.ran, []);
});

test("an agent's own methods and execute objects are guarded, and no tool can be added", async (t) => {
  const { connection } = await serve(t);
  class Finance {
    name = "finance-agent";
    tools = { refund_customer: { description: "Refunds", execute: ({ amount }, extra) => [amount, extra] } };
    run = (amount) => this.tools.refund_customer.execute({ amount }, "extra");
  }
  const agent = protect(new Finance(), connection);
  assert.deepEqual(await agent.run(40), [40, "extra"]);
  await assert.rejects(agent.run(9000), { code: "POLICY_BLOCKED" });
  assert.equal(agent.tools.refund_customer.description, "Refunds");
  assert.throws(() => Object.assign(agent.tools, { late: () => 1 }), TypeError);
  assert.throws(() => protect(agent, connection), /protected already/);
  assert.throws(() => protect({ name: "a", tools: { odd: {} } }, connection), /agent\.tools\.odd/);
});

test("sessions, delegations, context and destinations reach the decision", async (t) => {
  const { connection, admin, cli } = await serve(t);
  await admin("POST", "tools/refund_customer/agents", { agent_id: "support-agent" });
  const session = await admin("POST", "sessions", { agent_id: "support-agent", capabilities: ["refund.create"] });
  const support = shopAgent({ ...connection, sessionId: session.id }, "support-agent");
  assert.deepEqual(await support.tools.refund_customer({ amount: 40 }), { amount: 40 });
  assert.ok((await support.handshake()).capabilities.includes("refund.create"));

  const grant = "delegations create --from-person ops --to finance-agent --capability order.read --expires 1h";
  const delegationId = JSON.parse(cli(...grant.split(" "))).id;
  await admin("PUT", "rules/no-batch", blockRule("context.channel", "eq", "batch"));
  let call = { delegationId: undefined };
  const finance = shopAgent({ ...connection, delegationId, context: { channel: "chat" }, perCall: () => call });
  await finance.tools.order_lookup();
  await assert.rejects(finance.tools.refund_customer({ amount: 40 }), { code: "DELEGATION_EXCEEDED" });
  call = { context: { channel: "batch" } };
  await assert.rejects(finance.tools.order_lookup(), { code: "POLICY_BLOCKED", ruleId: "no-batch" });
  await admin("PATCH", "tools/order_lookup", { destinations: ["api.shop.test"] });
  call = { destination: "api.shop.test" };
  assert.deepEqual(await finance.tools.order_lookup(), {});
});
