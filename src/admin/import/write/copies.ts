// The old repository's files, as they go into the new source: unchanged, except that the old tool's objects are gone.
import { posix } from 'node:path';
import { isSeq, parseDocument } from 'yaml';
import { SOPS_START } from '../../../api/protocol/secrets.js';
import { ensure } from '../../../base/collections.js';
import { type Json, type JsonObject, isObject, stringAt, valueAt } from '../../../base/json.js';
import { editObject } from '../../../base/yaml/edit.js';
import { parseYamlDocuments } from '../../../base/yaml/index.js';
import { parentOf } from '../../../source/files/ignore-rules.js';
import { KUSTOMIZATION_NAMES } from '../../../source/files/select.js';
import type { SourceFile } from '../../../source/files/source-file.js';
import { resolvePath } from '../../../source/files/tree.js';
import { kustomizationIn } from '../../../source/kustomize/inputs.js';
import { type Context, belongsToTool } from '../read/context.js';
import { textFile } from '../read/programs.js';
import { isManifest, isYaml, nameOf, withName } from '../read/repository.js';
import type { EncryptedValues } from './placed.js';

/** The folder of the new source that holds the copies, each at its old path. */
export const COPIES = 'manifests';

export const copyOf = (path: string): string => posix.join(COPIES, path);

const PATCHES = ['patches', 'patchesStrategicMerge', 'patchesJson6902'];
const PARTS = ['resources', 'bases', 'components'];
const TOOL_KINDS = /^(HelmRelease|Kustomization|(Helm|Git|OCI)Repository|Application(Set)?|AppProject|GitRepo)$/;

export class Copies {
  /** Null for a file of which nothing is left. */
  readonly #texts = new Map<string, { text?: string | null }>();

  constructor(
    private readonly context: Context,
    private readonly valuesFiles: EncryptedValues,
  ) {}

  get(path: string): SourceFile | undefined {
    const { tree } = this.context.repository;
    const original = path.startsWith(`${COPIES}/`) ? path.slice(COPIES.length + 1) : undefined;
    const entry = original === undefined ? undefined : tree.get(original);
    const file = entry && tree.follow(entry);
    if (original === undefined || typeof file !== 'object') return undefined;
    const text = this.#textOf(original);
    return text === undefined ? { path, kind: 'file', read: () => file.read() } : textFile(path, text ?? '');
  }

  hasFolder(path: string): boolean {
    return (
      path === COPIES ||
      (path.startsWith(`${COPIES}/`) && this.context.repository.tree.hasFolder(path.slice(COPIES.length + 1)))
    );
  }

  /** Whether a file or kustomization of the old repository held nothing but the old tool's objects. */
  isGone(path: string): boolean {
    const [kustomization = path] = kustomizationIn(path, this.context.repository.tree);
    return this.#textOf(kustomization) === null;
  }

  /** Whether an entry of `patches` is only for the old tool's objects. */
  isPatchForTool(entry: Json, folder: string): boolean {
    if (TOOL_KINDS.test(stringAt(entry, 'target', 'kind') ?? '')) return true;
    const written = typeof entry === 'string' ? entry : (stringAt(entry, 'path') ?? stringAt(entry, 'patch') ?? '');
    const { documents } = parseYamlDocuments(
      this.context.repository.text(resolvePath(folder, written) ?? '') ?? written,
    );
    return documents.length > 0 && documents.every(({ value }) => belongsToTool(this.context.tool, value));
  }

  /** Whether a secretGenerator only carried encrypted values to Flux. Their Chart now reads the file itself. */
  #carriesValues(generator: Json, folder: string): boolean {
    const files = valueAt(generator, 'files');
    const textOf = (file: string): string | undefined =>
      this.context.repository.text(resolvePath(folder, file.replace(/^[^=]*=/, '')) ?? '');
    return Array.isArray(files) && files.some((file) => typeof file === 'string' && this.valuesFiles.has(textOf(file)));
  }

  /** Undefined if the file stays as it is. */
  #textOf(path: string): string | null | undefined {
    return ensure(this.#texts, path, () => {
      // This ends a cycle of kustomizations, which their build reports.
      this.#texts.set(path, {});
      const text = this.context.repository.text(path);
      // Any edit would break an encrypted file's MAC.
      if (text === undefined || text.includes(SOPS_START)) return {};
      if (KUSTOMIZATION_NAMES.includes(posix.basename(path))) return { text: this.#kustomization(path, text) };
      return { text: isYaml(path) ? this.#manifests(path, text) : undefined };
    }).text;
  }

  #manifests(path: string, text: string): string | null | undefined {
    const { tool, repository } = this.context;
    const objects = repository.documents(path).map(({ value }) => value);
    const isTools = (object: Json): boolean => belongsToTool(tool, object);
    const isNameless = (object: Json): boolean => isManifest(object) && nameOf(object) !== nameOf(withName(object));
    if (repository.yaml(path).errors.length > 0 || !objects.some((object) => isTools(object) || isNameless(object)))
      return undefined;
    if (objects.every(isTools)) return null;
    return objects.reduce((edited: string, object) => {
      if (isTools(object)) return editObject(edited, isTools, 'remove') ?? edited;
      if (!isManifest(object) || !isNameless(object)) return edited;
      const name = nameOf(withName(object));
      return (
        editObject(edited, isNameless, (document, at) => {
          document.deleteIn([...at, 'metadata', 'generateName']);
          document.setIn([...at, 'metadata', 'name'], name);
        }) ?? edited
      );
    }, text);
  }

  #kustomization(path: string, text: string): string | null | undefined {
    const [folder, written] = [parentOf(path), this.context.repository.mapping(path) ?? {}];
    const isUnwanted = (key: string, entry: Json): boolean => {
      if (PATCHES.includes(key)) return this.isPatchForTool(entry, folder);
      if (key === 'secretGenerator') return this.#carriesValues(entry, folder);
      const part = typeof entry === 'string' ? resolvePath(folder, entry) : undefined;
      return part !== undefined && this.isGone(part);
    };
    const document = parseDocument(text.replace(/\r\n?/g, '\n'), { schema: 'failsafe' });
    const left: JsonObject = { ...written };
    let isEdited = false;
    for (const key of [...PARTS, ...PATCHES, 'secretGenerator']) {
      const [entries, node] = [valueAt(written, key), document.get(key)];
      if (!Array.isArray(entries) || !isSeq(node)) continue;
      node.items = node.items.filter((_, index) => !isUnwanted(key, entries[index] ?? null));
      isEdited ||= node.items.length < entries.length;
      if (node.items.length === 0 && document.delete(key)) delete left[key];
    }
    if (!isEdited && !isHollow(left)) return undefined;
    return isHollow(left) ? null : document.toString({ lineWidth: 0 });
  }
}

/** Whether a kustomization makes no objects and, if it is a Component, changes none. */
function isHollow(kustomization: JsonObject): boolean {
  const keys = Object.keys(kustomization).filter((key) => !['apiVersion', 'kind'].includes(key));
  if (keys.length === 0 && !isObject(kustomization.metadata) && kustomization.kind === undefined) return false;
  return kustomization.kind === 'Component'
    ? keys.length === 0
    : !keys.some((key) => PARTS.includes(key) || /generator/i.test(key));
}
