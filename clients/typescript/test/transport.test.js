import assert from "node:assert/strict";
import { test } from "node:test";
import { baseUrl } from "../dist/transport.js";
import { mock, serve, shopAgent } from "./support.js";

const ALLOW = '{"decision":"ALLOW","code":"ALLOWED"}';
const faults = {
  silence: () => {},
  "a body that never ends": (response) => response.write(ALLOW),
  "a dropped connection": (response) => response.destroy(),
  HTML: (response) => response.end("<html>"),
  null: (response) => response.end("null"),
  "an empty object": (response) => response.end("{}"),
  "an unknown decision": (response) => response.end('{"decision":"MAYBE","code":"ALLOWED"}'),
  "an ALLOW with a refusal's code": (response) => response.end('{"decision":"ALLOW","code":"POLICY_BLOCKED"}'),
  "an ALLOW with an error status": (response) => response.writeHead(500).end(ALLOW),
  "a redirect": (response) => response.writeHead(307, { location: "/allow" }).end(),
};

for (const [name, fault] of Object.entries(faults)) {
  test(`fails closed on ${name}`, async (t) => {
    const connection = await mock(t, ({ url }, response) => (url === "/allow" ? response.end(ALLOW) : fault(response)));
    const agent = shopAgent({ ...connection, timeoutMs: 500 });
    await assert.rejects(agent.tools.order_lookup(), { name: "RemitError", code: "UNAVAILABLE" });
    assert.deepEqual(agent.ran, []);
  });
}

test("fails closed once the server has gone, and start-up only warns", async (t) => {
  const { connection, stop } = await serve(t);
  const agent = shopAgent(connection);
  await agent.tools.order_lookup();
  await stop();
  await assert.rejects(agent.tools.order_lookup(), { code: "UNAVAILABLE" });
  assert.equal(agent.ran.length, 1);
  const warning = new Promise((onWarning) => shopAgent({ ...connection, eagerHandshake: true, onWarning }));
  assert.match(await warning, /handshake failed.*UNAVAILABLE/);
});

test("an approval's id is carried", async (t) => {
  const reply = { decision: "REQUIRE_APPROVAL", code: "APPROVAL_REQUIRED", reason: "", approval_id: "apr_1" };
  const agent = shopAgent(await mock(t, (_, response) => response.end(JSON.stringify(reply))));
  await assert.rejects(agent.tools.order_lookup(), { approvalId: "apr_1" });
});

test("the key comes from the options or the environment", async (t) => {
  const { connection, keyFile } = await serve(t);
  const { url, apiKey } = connection;
  const original = process.env;
  t.after(() => Object.assign(process, { env: original }));
  for (const env of [{ REMIT_API_KEY: apiKey }, { REMIT_API_KEY_FILE: keyFile }]) {
    process.env = env;
    assert.deepEqual(await shopAgent({ url }).tools.order_lookup(), {});
    await assert.rejects(shopAgent({ url, apiKey: "wrong" }).tools.order_lookup(), { code: "UNAUTHENTICATED" });
  }
  process.env = {};
  assert.throws(() => shopAgent({ url }), /no API key/);
  assert.throws(() => shopAgent({ url, apiKey: "two\nlines" }), /one word/);
});

test("plaintext is for loopback, unless it is asked for", () => {
  for (const url of ["http://127.0.0.1:1", "http://[::1]:1", "http://localhost:1", "https://remit.test/prefix"]) {
    assert.equal(baseUrl(url, false), url);
  }
  for (const url of ["http://remit.test", "http://127.0.0.1.remit.test", "http://localhost@remit.test"]) {
    assert.throws(() => baseUrl(url, false), /allowPlaintext/);
  }
  assert.equal(baseUrl("http://remit.test/", true), "http://remit.test");
  assert.throws(() => baseUrl("localhost:1", true), /expected http/);
});
