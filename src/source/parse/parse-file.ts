import { errorAt, warningAt, type Diagnostic, type SourceLocation } from '../../api/diagnostics.js';
import type { ChartRelease } from '../../api/source/chart.js';
import type { FieldProblem } from '../../api/source/schemas/check.js';
import { isObject, stringAt, type Json } from '../../base/json.js';
import { LINE_END, lineAt } from '../../base/text.js';
import { parseYamlDocuments, type YamlDocument, type YamlPath } from '../../base/yaml/index.js';
import { OR_IGNORE } from '../files/read.js';
import { readObject, type Declaration } from './object.js';
import { causeOn, JSON_COMMENT, jsonCommentLine, ODD_SPACE, oddlyIndented } from './paste-errors.js';
import { isEncrypted, isToolConfiguration, looksLikeManifest, mayHoldManifest } from './recognize.js';
import type { ParsedHook, ParsedTemplate } from './template.js';

/** The objects and diagnostics of one file, before any check that needs other files. */
export interface ParsedFile {
  readonly templates: ParsedTemplate[];
  readonly declarations: Declaration[];
  readonly diagnostics: Diagnostic[];
  /** Set on the output of a Chart. */
  readonly release?: Pick<ChartRelease, 'chart' | 'release'> & { readonly deleteHooks: readonly ParsedHook[] };
}

export function parseFile(file: string, text: string): ParsedFile {
  const parsed: ParsedFile = { templates: [], declarations: [], diagnostics: [] };
  const refusal = refuseText(file, text);
  if (refusal) return { ...parsed, diagnostics: [refusal] };

  const stream = parseYamlDocuments(text);
  const documents = stream.documents.filter(({ value }) => !isToolConfiguration(value));
  const holdsManifests =
    documents.some(({ value }) => looksLikeManifest(value)) ||
    stream.errors.some(({ code }) => code !== 'InvalidYaml') ||
    (stream.errors.length > 0 && mayHoldManifest(text));
  if (!holdsManifests) return parsed;

  const comment = jsonCommentLine(text);
  if (comment) return { ...parsed, diagnostics: [errorAt({ file, line: comment }, 'InvalidYaml', JSON_COMMENT)] };
  const lines = stream.errors.length > 0 ? text.split(LINE_END) : [];
  for (const { line, code, reason } of stream.errors) {
    const cause = code === 'InvalidYaml' ? causeOn(lines[line - 1] ?? '') : undefined;
    parsed.diagnostics.push(errorAt({ file, line }, code, cause ?? reason));
  }
  for (const document of documents) readDocument(file, document, parsed);
  return parsed;
}

function refuseText(file: string, text: string): Diagnostic | undefined {
  if (text.startsWith('version https://git-lfs.github.com/spec/')) {
    const message = `The file is a Git LFS pointer. Commit its content without LFS, ${OR_IGNORE}.`;
    return errorAt({ file, line: 1 }, 'LfsPointer', message);
  }
  if (/^(\$ANSIBLE_VAULT;|-----BEGIN (AGE ENCRYPTED FILE|PGP MESSAGE))/.test(text)) {
    return errorAt({ file, line: 1 }, 'EncryptedFile', `The file is encrypted as a whole. Decrypt it, ${OR_IGNORE}.`);
  }
  // Search the raw text for conflict markers, because some files with a conflict are still valid YAML.
  const marker = text.search(/^(<{7}|>{7}|\|{7}|={7})( |$)/m);
  if (marker < 0) return undefined;
  const message = 'The file holds a merge conflict marker. Resolve the conflict.';
  return errorAt({ file, line: lineAt(text, marker) }, 'ConflictMarker', message);
}

export function readDocument(file: string, document: YamlDocument, parsed: ParsedFile): void {
  const at = (path: YamlPath): SourceLocation => ({ file, line: document.lineOf(path) });
  if (isEncrypted(document.value)) {
    const message = `The document holds SOPS ciphertext, but not as SOPS wrote it. Restore the whole file with its sops block, ${OR_IGNORE}.`;
    parsed.diagnostics.push(errorAt(at([]), 'StrayEncryptedValue', message));
    return;
  }
  const stray = oddlyIndented(document.value);
  if (stray) {
    parsed.diagnostics.push(errorAt(at(stray), 'InvalidYaml', ODD_SPACE));
    return;
  }
  for (const duplicate of document.duplicateKeys) parsed.diagnostics.push(duplicateKey(file, document, duplicate));

  const read = (value: Json, base: YamlPath): void => {
    const report = ({ path, code, message, severity }: FieldProblem): void => {
      parsed.diagnostics.push((severity ? warningAt : errorAt)(at([...base, ...path]), code, message));
    };
    if (!isObject(value)) {
      const message = Array.isArray(value)
        ? 'A bare list is not a manifest. Separate its objects with ---, or make them the items of a "kind: List".'
        : 'The document or list item is not a Kubernetes object. Give it apiVersion, kind and metadata, or remove it.';
      return report({ path: [], code: 'NotAnObject', message });
    }
    const { apiVersion, kind, items } = value;
    // A custom kind may also end in "List". Unlike a real list, such an object has a name.
    const isList =
      kind === 'List' || (typeof kind === 'string' && kind.endsWith('List') && !stringAt(value, 'metadata', 'name'));
    if (!isList) {
      const object = readObject(value, (path) => at([...base, ...path]), report);
      if (object && 'into' in object) parsed.declarations.push(object);
      else if (object) parsed.templates.push(object);
    } else if (Array.isArray(items)) {
      // The API server omits apiVersion and kind from the items of a typed list, such as a DeploymentList.
      const implied = kind === 'List' ? {} : { apiVersion, kind: kind.slice(0, -'List'.length) };
      items.forEach((item, index) => read(isObject(item) ? { ...implied, ...item } : item, [...base, 'items', index]));
    } else {
      report({
        path: ['items'],
        code: 'MissingField',
        message: 'A List needs items. For an empty one write "items: []".',
      });
    }
  };
  read(document.value, []);
}

/** The warning does not quote the key, because in a Secret a mistyped line can turn a value into a key. */
function duplicateKey(
  file: string,
  document: YamlDocument,
  { path, line }: YamlDocument['duplicateKeys'][number],
): Diagnostic {
  const isOfObject = path.slice(0, -1).every((step) => step === 'items' || typeof step === 'number');
  const key = String(path.at(-1));
  if (isOfObject && ['apiVersion', 'kind', 'metadata', 'items'].includes(key)) {
    const message = `${key} is written twice in the document that starts on line ${document.lineOf([])}, so one object would hide another. Put --- between them.`;
    return errorAt({ file, line }, 'MissingSeparator', message);
  }
  return warningAt(
    { file, line },
    'DuplicateKey',
    'The key on this line is written twice, and the last value wins. Remove one.',
  );
}
