// Shares one grpc-js channel between callers who cancel, stall and behave, and prints what each saw.

import { setTimeout as sleep } from "node:timers/promises";
import grpc from "@grpc/grpc-js";

const [address, key, pid, ...encoded] = process.argv.slice(2);
const [request, longRequest] = encoded.map((text) => Buffer.from(text, "hex"));
const metadata = new grpc.Metadata();
metadata.set("authorization", `Bearer ${key}`);
const options = { "grpc.enable_http_proxy": 0, "grpc.enable_retries": 0 };
const client = new grpc.Client(address, grpc.credentials.createInsecure(), options);
const gzip = { ...options, "grpc.default_compression_algorithm": grpc.compressionAlgorithms.gzip };
const compressing = new grpc.Client(address, grpc.credentials.createInsecure(), gzip);

const same = (bytes) => bytes;
const stream = () => client.makeBidiStreamRequest("/remit.v1.DecideService/DecideStream", same, same, metadata);
const decide = (through, message, callOptions) =>
  new Promise((resolve, reject) => {
    const done = (error, reply) => (error ? reject(error) : resolve(reply));
    through.makeUnaryRequest("/remit.v1.DecideService/Decide", same, same, message, metadata, callOptions, done);
  });

const bystander = stream();
const answers = bystander[Symbol.asyncIterator]();
async function askOnTheStream() {
  bystander.write(request);
  return (await answers.next()).value;
}

const replies = [await askOnTheStream()];

process.kill(Number(pid), "SIGSTOP");
const late = Array.from({ length: 50 }, () => decide(client, request, { deadline: Date.now() + 200 }));
const failures = (await Promise.allSettled(late)).filter((call) => call.status === "rejected").length;
await sleep(200);
process.kill(Number(pid), "SIGCONT");
replies.push(await askOnTheStream());

const unread = stream();
for (let sent = 0; sent < 60_000; sent++) {
  unread.write(request);
}
unread.end();
await sleep(3000);
replies.push(await askOnTheStream());
replies.push(await decide(compressing, longRequest, {}));
let readLate = 0;
for await (const _ of unread) {
  readLate++;
}

console.log(JSON.stringify({ replies: replies.map((reply) => reply.toString("hex")), failures, read_late: readLate }));
process.exit(0);
