// isomorphic-git 1.45 does not export its tree and commit codecs (`isomorphic-git/models` holds only FileSystem). They
// are reached through asynchronous calls on a git directory, whose import costs 150 ms of CPU and 19 MB. Writing 1,000
// branches that way took 12.9 s, against 1.2 s in memory.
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
  /** Bytes that are not UTF-8 read as U+FFFD. */
  readonly name: string;
  readonly mode: FileMode;
  readonly oid: Oid;
}

export interface Commit {
  readonly tree: Oid;
  readonly parents: readonly Oid[];
  readonly message: string;
  /** Written as both author and committer. */
  readonly author: { readonly name: string; readonly email: string };
  /** When it was committed, in milliseconds since 1970. Git keeps whole seconds. */
  readonly time: number;
}

export const TREE_MODE = '040000';
/** Its id names a commit of another repository, which is never fetched. */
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

/** A small object is put together here and hashed in one call, without a Hash object for each. */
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

/** Every spelling that Windows or macOS takes for `.git`, once invisible characters are gone. */
const DOT_GIT = /(^|\\)(\.git|git~1)[. ]*($|[:\\])/i;
const IGNORED_BY_MACOS = /[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]/g;

/** Whether a tree may hold this name: it stays inside its folder, and `git fsck` accepts it. */
export function isEntryName(name: string): boolean {
  return !/^\.{0,2}$|[/\0]/.test(name) && !DOT_GIT.test(name.replace(IGNORED_BY_MACOS, ''));
}

/** An entry as it is stored, with one character for each byte, so that comparing strings compares bytes, as git does. */
interface Row {
  readonly name: string;
  readonly order: string;
  readonly bytes: string;
}

function rowOf({ name, mode, oid }: TreeEntry): Row {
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
 * The rows of the last tree. The hub writes a thousand versions of a folder in a row, from mostly the same entries:
 * 50,000 trees take 0.46 s this way, against 1.4 s with each row made anew.
 */
let last: { readonly entries: readonly TreeEntry[]; readonly rows: readonly Row[] } = { entries: [], rows: [] };

export function encodeTree(given: Iterable<TreeEntry>): Buffer {
  const entries = [...given];
  let hasSameNames = entries.length === last.entries.length;
  const rows = entries.map((entry, at) => {
    hasSameNames &&= entry.name === last.entries[at]?.name;
    return (entry === last.entries[at] && last.rows[at]) || rowOf(entry);
  });
  const seen = new Set<string>();
  const twice = hasSameNames ? -1 : rows.findIndex(({ name }) => seen.size === seen.add(name).size);
  if (twice >= 0)
    throw new GitError('InvalidInput', `A folder cannot hold ${JSON.stringify(entries[twice]?.name)} twice.`);
  last = { entries, rows };
  const sorted = rows.toSorted((a, b) => (a.order < b.order ? -1 : 1));
  return Buffer.from(sorted.map(({ bytes }) => bytes).join(''), 'latin1');
}

export function decodeTree(data: Buffer): TreeEntry[] {
  const entries: TreeEntry[] = [];
  for (let offset = 0; offset < data.length;) {
    const space = data.indexOf(0x20, offset);
    const nul = data.indexOf(0, offset);
    const end = nul + 1 + OID_BYTES;
    if (space < 0 || nul < space || end > data.length) throw new GitError('Corrupt', 'A git tree is malformed.');
    if (entries.length === LIMITS.listedEntries)
      throw new GitError('TooLarge', `A git tree has more than ${LIMITS.listedEntries} entries.`);
    entries.push({
      name: data.toString('utf8', space + 1, nul),
      mode: canonicalMode(data.toString('latin1', offset, space)),
      oid: data.toString('hex', nul + 1, end),
    });
    offset = end;
  }
  return entries;
}

/** Old repositories hold modes such as 100664, which git reads by their type and the owner's execute bit. */
function canonicalMode(octal: string): FileMode {
  const mode = /^[0-7]{5,7}$/.test(octal) ? parseInt(octal, 8) : 0;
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
      throw new GitError('Corrupt', 'A git tree has an entry with an unknown mode.');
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
  // The lines of a signature or merged tag start with a space, so none is taken for a header.
  const headers = (blankLine < 0 ? text : text.slice(0, blankLine)).split('\n');
  const values = (key: string): string[] =>
    headers.filter((line) => line.startsWith(`${key} `)).map((line) => line.slice(key.length + 1));
  const [tree = ''] = values('tree');
  const parents = values('parent');
  if (![tree, ...parents].every(isOid)) throw new GitError('Corrupt', 'A git commit is malformed.');
  const { name, email } = decodePerson(values('author')[0]);
  return {
    tree,
    parents,
    message: blankLine < 0 ? '' : text.slice(blankLine + 2),
    author: { name, email },
    time: decodePerson(values('committer')[0]).time,
  };
}

/** Lenient, as git is: imported histories hold all sorts of authors. */
function decodePerson(line = ''): { name: string; email: string; time: number } {
  const [, name = '', email = '', seconds = '0'] = /^([^<]*)<([^>]*)> *(\d+)?/.exec(line) ?? [];
  // Git too shows a date that overflows as 1970.
  return { name: name.trim(), email, time: new Date(Number(seconds) * 1000).getTime() || 0 };
}
