// The values of a Chart's SOPS files.
import type { SourceLocation } from '../../../api/diagnostics.js';
import type { EncryptedFile, Token } from '../../../api/protocol/secrets.js';
import { type Json, type JsonObject, isObject } from '../../../base/json.js';
import { type Scalar, leavesOf } from '../../../base/leaves.js';
import { typeOfCiphertext } from '../../../crypto/sops.js';
import { orFail } from '../../build/failure.js';
import type { Decrypter } from '../../build/workspace.js';
import type { HelmRequest } from '../run.js';

/** An encrypted value that is in effect. */
export interface EncryptedInput {
  readonly token: Token;
  readonly file: EncryptedFile;
  readonly location: SourceLocation;
  /** Where it is in the merged values. */
  readonly path: readonly string[];
  /** SOPS's name for the value's type. */
  readonly type: string;
  /** In bytes. */
  readonly length: number;
}

/** By token. A value that is undefined is left out, so that the chart's default applies. */
export type Plaintexts = ReadonlyMap<Token, Scalar | undefined>;

/** Only the Chart's own files count, so a token that was copied into its values decrypts nothing else. */
export function encryptedInputsOf({ chart, values }: Pick<HelmRequest, 'chart' | 'values'>): EncryptedInput[] {
  if (!chart.encrypted) return [];
  const paths = new Map(leavesOf(values).map(({ leaf, path }) => [leaf, path]));
  return chart.encrypted.flatMap((file) =>
    file.values.flatMap((value) => {
      const path = 'token' in value && paths.get(value.token);
      if (!path) return [];
      const location = { file: file.file, line: value.line };
      const length = Buffer.byteLength(/data:([^,]*)/.exec(value.ciphertext)?.[1] ?? '', 'base64');
      return { token: value.token, file, location, path, length, type: typeOfCiphertext(value.ciphertext) ?? 'str' };
    }),
  );
}

export async function decryptInputs(inputs: readonly EncryptedInput[], decrypter: Decrypter): Promise<Plaintexts> {
  const encoded = new Map<Token, string>();
  for (const file of new Set(inputs.map((input) => input.file))) {
    const { values, errors } = await decrypter.open(file);
    // A key can be added while the hub runs, so the render must be tried again.
    for (const error of errors) orFail(error.code === 'MissingAgeKey' ? { ...error, transient: true } : error);
    for (const [token, value] of values) encoded.set(token, value);
  }
  return new Map(
    inputs.map(({ token, type }) => [token, typed(Buffer.from(encoded.get(token) ?? '', 'base64').toString(), type)]),
  );
}

function typed(text: string, type: string): Scalar {
  if (type === 'bool') return /^t/i.test(text);
  if (type === 'int' && !Number.isSafeInteger(Number(text)) && /^-?\d+$/.test(text)) return BigInt(text);
  return type === 'int' || type === 'float' ? Number(text) : text;
}

export function withPlaintexts<Request extends Pick<HelmRequest, 'values'>>(
  request: Request,
  plaintexts: Plaintexts,
): Request {
  const fill = (value: Json | undefined): Json | undefined => {
    if (typeof value === 'string') return plaintexts.has(value) ? plaintexts.get(value) : value;
    if (Array.isArray(value)) return value.map(fill).filter((item) => item !== undefined);
    if (!isObject(value)) return value;
    const entries = Object.entries(value).map(([key, child]) => [key, fill(child)] as const);
    return Object.fromEntries(entries.filter(([, child]) => child !== undefined));
  };
  return plaintexts.size === 0 ? request : { ...request, values: fill(request.values) as JsonObject };
}
