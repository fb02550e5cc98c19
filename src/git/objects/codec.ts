// Encodes and decodes git objects. isomorphic-git 1.45 does not export its codecs, and offers them only through
// asynchronous calls on a git directory. Importing it costs 150 ms of CPU and 19 MB, and writing 1,000 branches through
// it took 12.9 s, against 1.2 s here.
import { createHash, hash } from 'node:crypto';
import { GitError } from '../errors.js';
import { LIMITS, formatMib } from '../limits.js';

/** A SHA-1 in lower-case hex. */
export type Oid = string;
export type ObjectType = 'blob' | 'tree' | 'commit' | 'tag';
export type FileMode = '100644' | '100755' | '120000' | '040000' | '160000';

export interface GitObject {
  readonly type: ObjectType;
  readonly data: Buffer;
}

export interface TreeEntry {
  /** Bytes that are not valid UTF-8 are decoded as U+FFFD. */
  readonly name: string;
  readonly mode: FileMode;
  readonly oid: Oid;
}

export interface Commit {
  readonly tree: Oid;
  readonly parents: readonly Oid[];
  readonly message: string;
  /** Used for both the author and the committer header of the commit. */
  readonly author: { readonly name: string; readonly email: string };
  /** The commit time, in milliseconds since 1970. Git stores whole seconds. */
  readonly time: number;
}

export const TREE_MODE = '040000';
/** A submodule entry's id refers to a commit in another repository, which gitmada never fetches. */
export const SUBMODULE_MODE = '160000';
export const OID_BYTES = 20;
/** In git's protocol, the id of a ref that does not exist. */
export const NULL_OID = '0'.repeat(40);

export function isOid(text: string): boolean {
  return /^[0-9a-f]{40}$/.test(text);
}

export function checkOid(text: string): Oid {
  if (!isOid(text)) throw new GitError('InvalidInput', `${JSON.stringify(text)} is not a git object id.`);
  return text;
}

/**
 * A small object is assembled in this buffer and hashed in one call. Creating a Hash object for each, and collecting it
 * again, shows in the cold start of `npm run bench -- fleet`.
 */
const scratch = Buffer.alloc(16_384);

export function hashObject(type: ObjectType, data: Uint8Array | string): Oid {
  const size = Buffer.byteLength(data);
  const header = `${type} ${size}\0`;
  if (header.length + size > scratch.length) return createHash('sha1').update(header).update(data).digest('hex');
  scratch.write(header, 'latin1');
  if (typeof data === 'string') scratch.write(data, header.length);
  else scratch.set(data, header.length);
  return hash('sha1', scratch.subarray(0, header.length + size));
}

/** Every name that Windows or macOS treats as `.git`, after the characters in IGNORED_BY_MACOS are removed. */
const DOT_GIT = /(^|\\)(\.git|git~1)[. ]*($|[:\\])/i;
const IGNORED_BY_MACOS = /[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]/g;

/** Whether a tree entry may have this name: the name cannot escape its folder, and `git fsck` accepts it. */
export function isEntryName(name: string): boolean {
  return !/^\.{0,2}$|[/\0]/.test(name) && !DOT_GIT.test(name.replace(IGNORED_BY_MACOS, ''));
}

/**
 * A tree entry in git's format. The strings have one character per byte, so comparing them sorts by bytes, as git does.
 */
interface EncodedEntry {
  readonly name: string;
  readonly order: string;
  readonly bytes: string;
}

function encodeEntry({ name, mode, oid }: TreeEntry): EncodedEntry {
  if (!isEntryName(name)) throw new GitError('InvalidInput', `Git cannot store the name ${JSON.stringify(name)}.`);
  const bytes = Buffer.byteLength(name) === name.length ? name : Buffer.from(name).toString('latin1');
  const isTree = mode === TREE_MODE;
  const id = Buffer.from(checkOid(oid), 'hex').toString('latin1');
  return {
    name: bytes,
    order: isTree ? `${bytes}/` : bytes,
    bytes: [isTree ? '40000' : mode, ' ', bytes, '\0', id].join(''),
  };
}

/**
 * The entries of the last tree that `encodeTree` encoded, for reuse by the next call. The hub writes one version of a
 * folder per cluster, mostly from the same entries. 50,000 trees take 0.46 s with this cache, and 1.4 s without.
 */
let last: { readonly entries: readonly TreeEntry[]; readonly encoded: readonly EncodedEntry[] } = {
  entries: [],
  encoded: [],
};

export function encodeTree(given: Iterable<TreeEntry>): Buffer {
  const entries = [...given];
  let hasSameNames = entries.length === last.entries.length;
  const encoded = entries.map((entry, at) => {
    hasSameNames &&= entry.name === last.entries[at]?.name;
    return (entry === last.entries[at] && last.encoded[at]) || encodeEntry(entry);
  });
  const seen = new Set<string>();
  const duplicate = hasSameNames ? -1 : encoded.findIndex(({ name }) => seen.size === seen.add(name).size);
  if (duplicate >= 0)
    throw new GitError('InvalidInput', `A folder cannot hold ${JSON.stringify(entries[duplicate]?.name)} twice.`);
  last = { entries, encoded };
  const sorted = encoded.toSorted((a, b) => (a.order < b.order ? -1 : 1));
  return Buffer.from(sorted.map(({ bytes }) => bytes).join(''), 'latin1');
}

export function decodeTree(data: Buffer): TreeEntry[] {
  const entries: TreeEntry[] = [];
  for (let offset = 0; offset < data.length;) {
    const space = find(data, 0x20, offset);
    const nul = find(data, 0, offset);
    const end = nul + 1 + OID_BYTES;
    if (space < 0 || nul < space || end > data.length)
      throw new GitError('Corrupt', 'A git tree is malformed. Check the repository with "git fsck".');
    if (entries.length === LIMITS.listedEntries)
      throw new GitError('TooLarge', `A git tree has more than ${LIMITS.listedEntries} entries.`);
    entries.push({
      name: data.toString('utf8', space + 1, nul),
      mode: canonicalMode(readOctal(data, offset, space)),
      oid: data.toString('hex', nul + 1, end),
    });
    offset = end;
  }
  return entries;
}

/** `Buffer.indexOf` calls native code, which for a few bytes costs more than this loop. */
function find(data: Buffer, byte: number, from: number): number {
  for (let at = from; at < data.length; at++) if (data[at] === byte) return at;
  return -1;
}

/** Zero unless the bytes are five to seven octal digits. */
function readOctal(data: Buffer, start: number, end: number): number {
  if (end - start < 5 || end - start > 7) return 0;
  let value = 0;
  for (let at = start; at < end; at++) {
    const digit = (data[at] ?? 0) - 0x30;
    if (digit < 0 || digit > 7) return 0;
    value = 8 * value + digit;
  }
  return value;
}

/**
 * Normalizes a mode as git does, by its file type and the owner's execute bit. Old repositories have modes such as
 * 100664.
 */
function canonicalMode(mode: number): FileMode {
  switch (mode & 0o170000) {
    case 0o100000:
      return mode & 0o100 ? '100755' : '100644';
    case 0o040000:
      return TREE_MODE;
    case 0o120000:
      return '120000';
    case 0o160000:
      return SUBMODULE_MODE;
    default:
      throw new GitError(
        'Corrupt',
        'A git tree has an entry with an unknown mode. Check the repository with "git fsck".',
      );
  }
}

export function encodeCommit({ tree, parents, message, author, time }: Commit): Buffer {
  if (/[<>\n\0]/.test(author.name + author.email)) {
    throw new GitError('InvalidInput', "A commit's author cannot contain <, > or a line break.");
  }
  if (message.includes('\0')) throw new GitError('InvalidInput', 'A commit message cannot contain a NUL character.');
  const seconds = Math.floor(time / 1000);
  if (!Number.isSafeInteger(seconds) || seconds < 0) {
    throw new GitError('InvalidInput', `${time} is not a valid time for a commit.`);
  }
  const person = `${author.name} <${author.email}> ${seconds} +0000`;
  const headers = [
    `tree ${checkOid(tree)}`,
    ...parents.map((parent) => `parent ${checkOid(parent)}`),
    `author ${person}`,
    `committer ${person}`,
  ];
  return Buffer.from(`${headers.join('\n')}\n\n${message}`);
}

export function decodeCommit(data: Buffer): Commit {
  if (data.length > LIMITS.commitBytes)
    throw new GitError('TooLarge', `A git commit's own text is larger than ${formatMib(LIMITS.commitBytes)}.`);
  const text = data.toString();
  const blankLine = text.indexOf('\n\n');
  // Continuation lines of a signature or merged tag start with a space, so they never match a header's key.
  const headers = (blankLine < 0 ? text : text.slice(0, blankLine)).split('\n');
  const values = (key: string): string[] =>
    headers.filter((line) => line.startsWith(`${key} `)).map((line) => line.slice(key.length + 1));
  const [tree = ''] = values('tree');
  const parents = values('parent');
  if (![tree, ...parents].every(isOid))
    throw new GitError('Corrupt', 'A git commit is malformed. Check the repository with "git fsck".');
  const { name, email } = decodePerson(values('author')[0]);
  return {
    tree,
    parents,
    message: blankLine < 0 ? '' : text.slice(blankLine + 2),
    author: { name, email },
    time: decodePerson(values('committer')[0]).time,
  };
}

/** Parses an author or committer line leniently, as git does, because imported histories contain malformed ones. */
function decodePerson(line = ''): { name: string; email: string; time: number } {
  const [, name = '', email = '', seconds = '0'] = /^([^<]*)<([^>]*)> *(\d+)?/.exec(line) ?? [];
  // A date that overflows becomes 1970, as in git.
  return { name: name.trim(), email, time: new Date(Number(seconds) * 1000).getTime() || 0 };
}
