import { RemitError } from "./error.js";
import { isPlainObject } from "./json.js";

/** A JSON object from the server. A field of the wrong shape throws, so that a strange reply fails closed. */
export class Reply {
  readonly #fields: Record<string, unknown>;

  constructor(value: unknown) {
    if (!isPlainObject(value)) throw unreadable("expected an object");
    this.#fields = value;
  }

  text(field: string): string {
    return text(this.#fields[field], field);
  }

  optionalText(field: string): string | undefined {
    return text(this.#fields[field] ?? "", field) || undefined;
  }

  texts(field: string): string[] {
    return this.#list(field).map((item) => text(item, field));
  }

  object(field: string): Record<string, unknown> {
    return new Reply(this.#fields[field]).#fields;
  }

  replies(field: string): Reply[] {
    return this.#list(field).map((item) => new Reply(item));
  }

  #list(field: string): unknown[] {
    const value = this.#fields[field];
    if (!Array.isArray(value)) throw unreadable(`expected a list in ${field}`);
    return value;
  }
}

function text(value: unknown, field: string): string {
  if (typeof value !== "string") throw unreadable(`expected text in ${field}`);
  return value;
}

function unreadable(detail: string): RemitError {
  return new RemitError({ code: "UNAVAILABLE", reason: `Remit's reply cannot be read: ${detail}` });
}
