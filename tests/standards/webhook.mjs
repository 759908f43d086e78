// Verifies one delivery with the official Standard Webhooks library. Reads {secret, headers, body} from stdin.
import { json } from "node:stream/consumers";
import { Webhook } from "standardwebhooks";

const { secret, headers, body } = await json(process.stdin);
console.log(new Webhook(secret).verify(body, headers).type);
