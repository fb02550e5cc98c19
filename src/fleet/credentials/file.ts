import { readFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { z } from 'zod';
import { messageOf } from '../../api/diagnostics.js';
import { decodeText } from '../../base/text.js';
import { parseYamlDocuments } from '../../base/yaml/index.js';
import { depthUnder } from '../../git/credentials/url-prefix.js';
import { GitError } from '../../git/errors.js';
import { type ServerLocation, parseLocation } from '../../git/location.js';

export interface Credential {
  readonly prefix: ServerLocation;
  /** The credential applies only to the repository at `prefix`, and not to paths below it. */
  readonly exact?: boolean;
  /** The prefix was written as `oci://`, and `prefix` is its https address. The credential is only for charts. */
  readonly isRegistry?: boolean;
  readonly username?: string;
  readonly token?: string;
  readonly tokenFile?: string;
  readonly githubApp?: z.infer<typeof GITHUB_APP>;
  readonly sshKeyFile?: string;
  readonly knownHostsFile?: string;
}

const LARGEST_FILE_BYTES = 4 * 2 ** 20;
const text = z.string().min(1);
const id = (pattern: RegExp, error: string): z.ZodType<string> =>
  z.union([z.string(), z.int()]).transform(String).pipe(z.string().regex(pattern, error));

export const GITHUB_APP = z.strictObject({
  id: id(/^[\w.-]+$/, "write the App's client ID or app ID"),
  keyFile: text,
  installationId: id(/^\d+$/, 'write a number').optional(),
  api: text
    .refine((url) => /^https?:\/\/[^@?#\s]+$/i.test(url) && URL.canParse(url), 'write it like https://host/api/v3')
    .optional(),
});

const ENTRIES = z.array(
  z.strictObject({
    prefix: text,
    username: text.optional(),
    tokenFile: text.optional(),
    githubApp: GITHUB_APP.optional(),
    sshKeyFile: text.optional(),
    knownHostsFile: text.optional(),
  }),
);

export function parsePrefix(prefix: string): ServerLocation {
  const location = parseLocation(prefix);
  if (location.kind === 'ssh' || (location.kind === 'http' && !location.username && !location.password))
    return location;
  throw new GitError('InvalidUrl', 'Write a prefix like https://host/group or ssh://host/group, with no password.');
}

/** Reads a file that holds a credential, a CA or known hosts. Errors never quote the file's contents. */
export function readSetting(file: string, what: string): string {
  try {
    const bytes = readFileSync(file);
    if (bytes.length > LARGEST_FILE_BYTES) throw new Error(`${file} is larger than 4 MiB`);
    return decodeText(bytes).text;
  } catch (cause) {
    throw new GitError('Unauthorized', `Could not read ${what}: ${messageOf(cause)}`, { cause });
  }
}

export type ReadSetting = typeof readSetting;

/** The credentials listed in `--credentials-file`. */
export class CredentialsFile {
  #text: string | undefined;
  #entries: readonly Credential[] = [];

  constructor(
    private readonly file: string,
    private readonly readText = readSetting,
  ) {}

  get lastRead(): readonly Credential[] {
    return this.#entries;
  }

  /** Reads the file, and parses it again only if its text has changed. */
  read(): readonly Credential[] {
    const text = this.readText(this.file, '--credentials-file');
    if (text !== this.#text) this.#entries = parseEntries(text, this.file);
    this.#text = text;
    return this.#entries;
  }
}

function parseEntries(text: string, file: string): Credential[] {
  const problem = (line: number, why: string): GitError => new GitError('Unauthorized', `${file}:${line}: ${why}`);
  const { documents, errors } = parseYamlDocuments(text);
  const [document, second] = documents;
  if (errors[0]) throw problem(errors[0].line, errors[0].reason);
  if (second) throw problem(second.lineOf([]), 'Write one list, without "---".');
  if (!document) return [];
  const [duplicate] = document.duplicateKeys;
  if (duplicate) throw problem(duplicate.line, 'A field is written twice. Start each entry with "- prefix:".');
  const parsed = ENTRIES.safeParse(document.value);
  if (!parsed.success) {
    const { path, message } = describeSchemaError(parsed.error);
    throw problem(document.lineOf(path), message);
  }

  const credentials: Credential[] = [];
  for (const [index, entry] of parsed.data.entries()) {
    try {
      const credential = credentialOf(entry, dirname(file));
      const { url } = credential.prefix;
      if (credentials.some(({ prefix, isRegistry }) => prefix.url === url && isRegistry === credential.isRegistry))
        throw new Error('This prefix is listed twice. Remove one entry.');
      credentials.push(credential);
    } catch (error) {
      throw problem(document.lineOf([index, 'prefix']), messageOf(error));
    }
  }
  return credentials;
}

/** Describes the first schema error: the path of the field at fault, and what to do about it. */
function describeSchemaError({ issues: [issue] }: z.ZodError): { path: (string | number)[]; message: string } {
  const path = (issue?.path ?? []) as (string | number)[];
  const problem = [path.slice(1).join('.'), issue?.message].filter(Boolean).join(': ');
  return {
    path: issue?.code === 'unrecognized_keys' ? [...path, issue.keys[0] ?? ''] : path,
    message: `${problem}. List entries that have a prefix, and a tokenFile, githubApp or sshKeyFile.`,
  };
}

/** Checks that the entry's fields suit its prefix, and resolves its paths against `folder`. */
function credentialOf(entry: z.infer<typeof ENTRIES>[number], folder: string): Credential {
  const { username, tokenFile, githubApp, sshKeyFile, knownHostsFile } = entry;
  const isRegistry = entry.prefix.startsWith('oci://');
  const prefix = parsePrefix(entry.prefix.replace(/^oci:/, 'https:'));
  if (isRegistry && !tokenFile) throw new Error('An oci prefix takes a tokenFile, and mostly a username.');
  if (prefix.kind === 'ssh' && (!sshKeyFile || tokenFile || githubApp))
    throw new Error('An ssh prefix takes an sshKeyFile, and no tokenFile or githubApp.');
  if (prefix.kind === 'http' && (!tokenFile === !githubApp || sshKeyFile || knownHostsFile))
    throw new Error('An https prefix takes either a tokenFile or a githubApp, and no sshKeyFile or knownHostsFile.');
  const absolute = (path: string | undefined): string | undefined => path && resolve(folder, path);
  return {
    prefix,
    ...(isRegistry && { isRegistry }),
    username,
    tokenFile: absolute(tokenFile),
    githubApp: githubApp && { ...githubApp, keyFile: resolve(folder, githubApp.keyFile) },
    sshKeyFile: absolute(sshKeyFile),
    knownHostsFile: absolute(knownHostsFile),
  };
}

/** Picks the credential with the longest prefix that covers the address. On a tie, the first one wins. */
export function chooseCredential(credentials: readonly Credential[], address: ServerLocation): Credential | undefined {
  let best: { credential: Credential; depth: number } | undefined;
  for (const credential of credentials) {
    const depth = depthUnder(address, credential.prefix) ?? Infinity;
    if (depth < (best?.depth ?? Infinity) && !(credential.exact && depth > 0)) best = { credential, depth };
  }
  return best?.credential;
}
