// Verifies each passport on stdin with one remote key set, under jose's default caching, and prints a line for each.
import { createInterface } from "node:readline";
import { createRemoteJWKSet, jwtVerify } from "jose";

const keys = createRemoteJWKSet(new URL(process.argv[2]));
for await (const passport of createInterface({ input: process.stdin })) {
  try {
    console.log((await jwtVerify(passport, keys, { issuer: "remit" })).payload.name);
  } catch (error) {
    console.log(error.code);
  }
}
