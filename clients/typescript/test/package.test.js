import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { root, serve } from "./support.js";

const run = promisify(execFile);
const source = join(root, "clients/typescript");

test("the manual's example runs on the packed package, and prints what the manual shows", async (t) => {
  const { connection, folder, keyFile } = await serve(t);
  // The package is built already, and other tests are reading it.
  const packed = await run("npm", ["pack", "--ignore-scripts", "--pack-destination", folder], { cwd: source });
  writeFileSync(join(folder, "package.json"), '{"type": "module"}');
  await run("npm", ["install", "--offline", "--no-audit", `./${packed.stdout.trim()}`], { cwd: folder });
  cpSync(join(source, "examples/dist/refund.js"), join(folder, "refund.js"));
  const env = { REMIT_API_KEY_FILE: keyFile };
  const { stdout, stderr } = await run(process.execPath, ["refund.js", connection.url], { cwd: folder, env });
  assert.match(stderr, /RemitWarning: The tool "refund_bulk" is not authorized/);

  const page = readFileSync(join(root, "docs/clients.md"), "utf8");
  const block = (language) => page.match(new RegExp(`\`\`\`${language}\n([^\`]|\`(?!\`\`))*`))[0].replace(/^.*\n/, "");
  assert.equal(block("ts"), readFileSync(join(source, "examples/refund.ts"), "utf8"));
  assert.equal(block("text"), stdout);
});
