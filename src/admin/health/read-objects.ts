// Reads objects as kubectl prints them. Unlike the manifests of a source, they have a status and fields that the
// server sets, and need nothing but an apiVersion and a kind.
import { createReadStream } from 'node:fs';
import type { DiagnosticCode } from '../../api/diagnostic-codes.js';
import { type Diagnostic, errorAt, messageOf } from '../../api/diagnostics.js';
import type { Manifest } from '../../api/kubernetes/identity.js';
import { type Json, isObject, objectAt, stringAt } from '../../base/json.js';
import { EncodingError, decodeText } from '../../base/text.js';
import { type YamlDocument, type YamlPath, parseYamlDocuments } from '../../base/yaml/index.js';

export interface ReadObjects {
  readonly objects: Manifest[];
  readonly diagnostics: Diagnostic[];
}

const MAX_BYTES = 64 * 2 ** 20;

/** The path `-` is standard input. */
export async function readObjects(path: string): Promise<ReadObjects> {
  const file = path === '-' ? '<stdin>' : path;
  const refuse = (code: DiagnosticCode, message: string, line = 1): ReadObjects => ({
    objects: [],
    diagnostics: [errorAt({ file, line }, code, message)],
  });
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of (path === '-' ? process.stdin : createReadStream(path)) as AsyncIterable<Buffer>) {
      chunks.push(chunk);
      if ((size += chunk.length) > MAX_BYTES)
        return refuse('FileTooLarge', `The file is larger than ${MAX_BYTES / 2 ** 20} MiB. Split it.`);
    }
  } catch (error) {
    return refuse('UnreadableFile', `The file cannot be read: ${messageOf(error)}. Name a YAML or JSON file.`);
  }
  try {
    return parseObjects(file, decodeText(Buffer.concat(chunks)).text);
  } catch (error) {
    if (!(error instanceof EncodingError)) throw error;
    return refuse('InvalidEncoding', `${error.message}.`, error.line);
  }
}

function parseObjects(file: string, text: string): ReadObjects {
  const { documents, errors } = parseYamlDocuments(text);
  const diagnostics = errors.map(({ line, code, reason }) => errorAt({ file, line }, code, reason));
  const read = { objects: [], diagnostics };
  if (documents.length + errors.length === 0) {
    const message = 'The file holds no object. Give it the output of "kubectl get KIND NAME -o yaml".';
    diagnostics.push(errorAt({ file, line: 1 }, 'NotAnObject', message));
  }
  for (const document of documents) readDocument(file, document, read);
  return read;
}

function readDocument(file: string, document: YamlDocument, { objects, diagnostics }: ReadObjects): void {
  // The output of two kubectl commands in one file is valid YAML, in which the last object hides the others.
  const hidden = document.duplicateKeys.find(({ path }) => path.length === 1 && path[0] === 'kind');
  if (hidden) {
    const message = 'kind is written twice in this document, so one object would hide another. Put --- between them.';
    diagnostics.push(errorAt({ file, line: hidden.line }, 'MissingSeparator', message));
  }
  const refuse = (path: YamlPath, code: DiagnosticCode, message: string): void =>
    void diagnostics.push(errorAt({ file, line: document.lineOf(path) }, code, message));

  const read = (value: Json, path: YamlPath): void => {
    if (Array.isArray(value)) return value.forEach((item, index) => read(item, [...path, index]));
    if (!isObject(value))
      return refuse(
        path,
        'NotAnObject',
        'The text is not a Kubernetes object. Use kubectl get with -o yaml or -o json.',
      );
    const [apiVersion, kind] = [stringAt(value, 'apiVersion'), stringAt(value, 'kind')];
    const name = stringAt(value, 'metadata', 'name') ?? '';
    if (kind?.endsWith('List') && !name && 'items' in value) {
      // The API server omits apiVersion and kind from the items of a typed list, such as a DeploymentList.
      const implied = kind === 'List' ? {} : { apiVersion, kind: kind.slice(0, -'List'.length) };
      const items = Array.isArray(value.items)
        ? value.items.map((item) => (isObject(item) ? { ...implied, ...item } : item))
        : value.items;
      return read(items ?? [], [...path, 'items']);
    }
    if (!apiVersion || !kind)
      return refuse(path, 'MissingField', `The object has no ${kind ? 'apiVersion' : 'kind'}. Add it, as text.`);
    const metadata = { ...objectAt(value, 'metadata'), name, namespace: stringAt(value, 'metadata', 'namespace') };
    objects.push({ ...value, apiVersion, kind, metadata });
  };
  read(document.value, []);
}
