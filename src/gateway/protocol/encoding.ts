import { createHmac, timingSafeEqual } from 'node:crypto';
import type { z } from 'zod';

export const MAC_BYTES = 16;

export function macOf(key: Buffer, data: Buffer): Buffer {
  return createHmac('sha256', key).update(data).digest().subarray(0, MAC_BYTES);
}

export function isMacOf(mac: Buffer, key: Buffer, data: Buffer): boolean {
  return mac.length === MAC_BYTES && timingSafeEqual(mac, macOf(key, data));
}

/** Node's own decoder skips what it does not understand, so that many texts would stand for the same bytes. */
export function fromBase64Url(text: string): Buffer | undefined {
  const bytes = Buffer.from(text, 'base64url');
  return bytes.toString('base64url') === text ? bytes : undefined;
}

/** The bytes of an `Authorization` header of the form `<scheme> <base64url>`. */
export function credentialsOf(header: string | undefined, scheme: string): Buffer | undefined {
  return header?.startsWith(`${scheme} `) ? fromBase64Url(header.slice(scheme.length + 1)) : undefined;
}

const LONGEST_ANSWER = 4096;

/** Reads one of the gateway's JSON answers. Undefined for anything else, such as a proxy's login page. */
export function parseAnswer<Value>(body: Buffer, schema: z.ZodType<Value>): Value | undefined {
  if (body.length > LONGEST_ANSWER) return undefined;
  try {
    return schema.safeParse(JSON.parse(body.toString())).data;
  } catch {
    return undefined;
  }
}
