import {
  LineCounter,
  type ParsedNode,
  type Scalar,
  type YAMLMap,
  isMap,
  isScalar,
  isSeq,
  parseAllDocuments,
} from 'yaml';
import type { DiagnosticCode } from '../../api/diagnostic-codes.js';
import { type Diagnostic, errorAt } from '../../api/diagnostics.js';
import { type EncryptedFile, type EncryptedValue, SOPS_START } from '../../api/protocol/secrets.js';
import { NOTIFIER_SECRET_TYPE } from '../../api/source/notifier.js';
import { valueAt } from '../../base/json.js';
import { parseYamlDocuments } from '../../base/yaml/index.js';
import { typeOfCiphertext } from '../../crypto/sops.js';
import { looksLikeManifest } from '../parse/recognize.js';
import { encryptedValue, readSopsMetadata } from './metadata.js';

export type Masked = { readonly text: string; readonly encrypted?: EncryptedFile } | { readonly refusal: Diagnostic };

const ENCRYPT_AGAIN = "Decrypt the file, and encrypt it again with encrypted_regex: '^(data|stringData)$'.";
/** The SOPS value types that kubectl reads as strings. That includes `time`, since kubectl has no timestamp type. */
const TEXT_TYPES = ['str', 'bytes', 'time'];

/**
 * Turns a SOPS file into ordinary manifests by replacing each encrypted value with a placeholder token. Line numbers do
 * not change, and no key is needed. Any other text is returned unchanged.
 */
export function maskSops(file: string, text: string): Masked {
  if (!text.includes(SOPS_START)) return { text };
  const { documents, errors } = parseYamlDocuments(text);
  const first = documents.find(({ value }) => valueAt(value, 'sops', 'mac') !== undefined);
  // Return the text unchanged. The parser that runs next reports syntax errors, and skips a file without manifests.
  if (!first || errors.length > 0 || !documents.some(({ value }) => looksLikeManifest(value))) return { text };

  const metadata = readSopsMetadata(valueAt(first.value, 'sops'), { file, line: first.lineOf(['sops']) });
  if ('severity' in metadata) return { refusal: metadata };

  const masker = new Masker(file, text);
  masker.run();
  if (masker.refusal) return { refusal: masker.refusal };
  return { text: masker.text, encrypted: { ...metadata, values: masker.values } };
}

/** SOPS writes a comment between the items of a list as one more item. This takes its place, for the reader to drop. */
export const LIST_COMMENT = 'ENC[comment]';

/** Does for a Chart's values file what `maskSops` does for manifests. Here a value of any type may be encrypted. */
export function maskSopsValues(file: string, text: string): Masked {
  if (!text.includes(SOPS_START)) return { text };
  const { documents, errors } = parseYamlDocuments(text);
  const first = documents.find(({ value }) => valueAt(value, 'sops', 'mac') !== undefined);
  if (!first || errors.length > 0) return { text };
  const metadata = readSopsMetadata(valueAt(first.value, 'sops'), { file, line: first.lineOf(['sops']) });
  if ('severity' in metadata) return { refusal: metadata };

  const masker = new Masker(file, text, true);
  masker.run();
  if (masker.refusal) return { refusal: masker.refusal };
  // The MAC covers a file's plain values run together, and not their keys. So this finds a Notifier's Secret even after
  // it was edited to look like a values file.
  if (Buffer.concat(masker.values.filter((value) => value instanceof Uint8Array)).includes(NOTIFIER_SECRET_TYPE)) {
    const message = "This file holds a Notifier's Secret, which must reach no cluster. Remove it from valuesFiles.";
    return { refusal: errorAt(metadata, 'StrayEncryptedValue', message) };
  }
  return { text: masker.text, encrypted: { ...metadata, isValuesFile: true, values: masker.values } };
}

/**
 * Collects a SOPS file's values and replaces the encrypted ones. It walks the syntax tree, because SOPS computes its
 * MAC over the values in written order, and a JavaScript object reorders numeric keys.
 */
class Masker {
  readonly values: (EncryptedValue | Uint8Array)[] = [];
  refusal?: Diagnostic;
  readonly #lines = new LineCounter();
  readonly #edits: { start: number; end: number; text: string }[] = [];

  constructor(
    private readonly file: string,
    private readonly written: string,
    private readonly isValuesFile = false,
  ) {}

  get text(): string {
    let done = 0;
    const parts = this.#edits
      .toSorted((a, b) => a.start - b.start)
      .flatMap(({ start, end, text }) => {
        const kept = this.written.slice(done, start);
        done = end;
        return [kept, text, this.written.slice(start, end).replace(/[^\r\n]+/g, '')];
      });
    return parts.join('') + this.written.slice(done);
  }

  run(): void {
    const options = { schema: 'failsafe', resolveKnownTags: false, uniqueKeys: false, lineCounter: this.#lines };
    for (const { contents, errors } of parseAllDocuments(this.written, options)) {
      if (errors[0]) this.#refuseEdit(errors[0].pos[0]);
      if (isMap(contents)) this.#cutBlock(contents);
      this.#walk(contents, [], []);
    }
  }

  #cutBlock(root: YAMLMap.Parsed): void {
    const index = root.items.findIndex(({ key }) => isScalar(key) && key.source === 'sops');
    const [before, block, after] = [root.items[index - 1], root.items[index], root.items[index + 1]];
    if (!block?.value) return;
    // In JSON, also remove the comma before or after the `sops` entry.
    const start = root.flow && !after && before?.value ? before.value.range[1] : block.key.range[0];
    const end = root.flow && after ? after.key.range[0] : block.value.range[1];
    this.#edits.push({ start, end, text: '' });
    root.items.splice(index, 1);
  }

  #walk(node: ParsedNode | null, path: readonly string[], parents: readonly ParsedNode[]): void {
    if (node === null) return;
    if (isSeq(node)) for (const item of node.items) this.#walk(item, path, [...parents, node]);
    else if (isMap(node)) {
      for (const { key, value } of node.items) {
        if (isScalar(key)) this.#walk(value, [...path, key.source], [...parents, node]);
        else this.#refuseEdit(key.range[0]);
      }
    } else if (!isScalar(node)) this.#refuseEdit(node.range[0]);
    else if (!node.source.startsWith(SOPS_START)) this.values.push(sopsBytesOf(node));
    else if (this.isValuesFile) this.#maskAny(node, path);
    else this.#mask(node, path, parents);
  }

  #maskAny({ source, range: [start, end] }: Scalar.Parsed, path: readonly string[]): void {
    const type = typeOfCiphertext(source);
    if (type === undefined) return this.#refuseEdit(start);
    const value = encryptedValue(source, path, this.#lines.linePos(start).line);
    if (type !== 'comment') this.values.push(value);
    this.#edits.push({ start, end, text: `"${type === 'comment' ? LIST_COMMENT : value.token}"` });
  }

  #mask(node: Scalar.Parsed, path: readonly string[], parents: readonly ParsedNode[]): void {
    const [start, end] = node.range;
    const type = typeOfCiphertext(node.source);
    const [owner, holder] = parents.slice(-2);
    const field = path.at(-2) ?? '';
    const isData = ['data', 'stringData'].includes(field) && path.slice(0, -2).every((key) => key === 'items');
    if (type === undefined) return this.#refuseEdit(start);
    if (!isData || !isMap(holder) || !isMap(owner)) {
      return this.#refuse(
        start,
        'EncryptedField',
        `Only the values in a Secret's data and stringData may be encrypted. ${ENCRYPT_AGAIN}`,
      );
    }
    const kind = String(owner.get('kind'));
    if (kind !== 'Secret') {
      const fix = kind.startsWith(SOPS_START)
        ? ENCRYPT_AGAIN
        : 'Make this object a Secret, or move it to a file that is not encrypted.';
      return this.#refuse(start, 'EncryptedField', `Only a Secret's values may be encrypted. ${fix}`);
    }
    if (!TEXT_TYPES.includes(type)) {
      return this.#refuse(start, 'WrongType', `A value in ${field} must be a string. Quote it, with "sops edit".`);
    }
    const value = encryptedValue(node.source, path, this.#lines.linePos(start).line);
    const { token } = value;
    const mark = String(owner.get('type')) === NOTIFIER_SECRET_TYPE && { isForNotifier: true };
    this.values.push({ ...value, ...mark });
    this.#edits.push({ start, end, text: `"${field === 'data' ? Buffer.from(token).toString('base64') : token}"` });
  }

  #refuseEdit(offset: number): void {
    this.#refuse(
      offset,
      'SopsTampered',
      'SOPS did not write this line. Restore the file, and change it with "sops edit".',
    );
  }

  #refuse(offset: number, code: DiagnosticCode, message: string): void {
    this.refusal ??= errorAt({ file: this.file, line: this.#lines.linePos(offset).line }, code, message);
  }
}

/**
 * The bytes that SOPS feeds into its MAC for an unencrypted value. SOPS wrote the file, so each scalar is already in
 * SOPS's normal form.
 */
export function sopsBytesOf({ source, type, tag }: Scalar.Parsed): Uint8Array {
  if (tag?.endsWith(':binary')) return Buffer.from(source, 'base64');
  if (type !== 'PLAIN') return Buffer.from(source);
  if (source === 'null' || source === '~') return Buffer.alloc(0);
  if (source === 'true' || source === 'false') return Buffer.from(source === 'true' ? 'True' : 'False');
  const [, sign, unit, fraction = '', power] = /^(-?)(\d)(?:\.(\d+))?e([-+]\d{1,3})$/.exec(source) ?? [];
  if (unit === undefined) return Buffer.from(source);
  const [digits, point] = [unit + fraction, Number(power) + 1];
  const decimal =
    point <= 0
      ? `0.${'0'.repeat(-point)}${digits}`
      : `${digits.slice(0, point).padEnd(point, '0')}.${digits.slice(point)}`.replace(/\.$/, '');
  return Buffer.from(`${sign}${decimal}`);
}
