import { RemitError } from "./error.js";

export type Json = null | boolean | number | bigint | string | Json[] | { [key: string]: Json };

/**
 * Copies a value, reading each property once, so that neither a getter nor a later change can make what runs differ
 * from what was decided. Whatever JSON would alter (NaN, a Date, a Map) is refused.
 */
export function snapshot(value: unknown, path: string, ancestors: unknown[] = []): Json {
  if (value === null || typeof value === "boolean" || typeof value === "string" || typeof value === "bigint") {
    return value;
  }
  if (typeof value === "number" && Number.isFinite(value)) return value;
  if (ancestors.includes(value)) throw invalid(`${path} contains itself`);
  const within = [...ancestors, value];
  if (Array.isArray(value)) return Array.from(value, (item, index) => snapshot(item, `${path}[${index}]`, within));
  if (!isPlainObject(value)) throw invalid(`${path} is not JSON: use a plain object, list, string or finite number`);
  const present = Object.entries(value).filter(([, item]) => item !== undefined);
  return Object.fromEntries(present.map(([key, item]) => [key, snapshot(item, `${path}.${key}`, within)]));
}

/** `JSON.stringify`, but a bigint keeps its digits. Node 20 has no `JSON.rawJSON`. */
export function stringify(value: Json): string {
  if (typeof value === "bigint") return value.toString();
  if (value === null || typeof value !== "object") return JSON.stringify(value);
  if (Array.isArray(value)) return `[${value.map(stringify).join(",")}]`;
  const members = Object.entries(value).map(([key, item]) => `${JSON.stringify(key)}:${stringify(item)}`);
  return `{${members.join(",")}}`;
}

export function isPlainObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && [Object.prototype, null].includes(Object.getPrototypeOf(value));
}

function invalid(reason: string): RemitError {
  return new RemitError({ code: "INVALID_REQUEST", reason });
}
