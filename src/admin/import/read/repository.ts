import { posix } from 'node:path';
import type { SourceLocation } from '../../../api/diagnostics.js';
import type { Manifest } from '../../../api/kubernetes/identity.js';
import { ensure } from '../../../base/collections.js';
import { type Json, type JsonObject, isObject, objectAt, sameJson, stringAt } from '../../../base/json.js';
import { LINE_END } from '../../../base/text.js';
import { type YamlPath, type YamlStream, parseYamlDocuments } from '../../../base/yaml/index.js';
import { IgnoreRules, ancestorsOf, parentOf } from '../../../source/files/ignore-rules.js';
import { readText } from '../../../source/files/read.js';
import type { SourceFile } from '../../../source/files/source-file.js';
import { SourceTree, isWithin } from '../../../source/files/tree.js';
import { kustomizationIn } from '../../../source/kustomize/inputs.js';
import { isToolConfiguration, mayHoldManifest } from '../../../source/parse/recognize.js';
import { escapeRegExp } from '../names.js';
import { type Located, valueAtPath } from './fields.js';

export interface Written extends Located {
  readonly file: string;
}

export const isYaml = (path: string): boolean => /\.(ya?ml|json)$/.test(path);

export const isManifest = (value: Json | undefined): value is Manifest =>
  stringAt(value, 'apiVersion') !== undefined && stringAt(value, 'kind') !== undefined;

export const nameOf = (object: Json | undefined): string => stringAt(object, 'metadata', 'name') ?? '';

/** An object with only a `generateName`, as Argo CD's hooks often have, gets that as its name. */
export function withName(object: Manifest): Manifest {
  const { generateName, ...metadata } = objectAt(object, 'metadata') ?? {};
  if (typeof generateName !== 'string' || nameOf(object) !== '')
    return { ...object, metadata: { name: '', ...objectAt(object, 'metadata') } };
  return { ...object, metadata: { ...metadata, name: generateName.replace(/[-.]+$/, '') } };
}

/** The repository that is imported. A path is only ever looked up in its list of files, so none can lead out of it. */
export class Repository {
  readonly tree: SourceTree;
  readonly paths: readonly string[];
  readonly folders: readonly string[];
  /** The files that some build has read. */
  readonly reached = new Set<string>();
  readonly #streams = new Map<string, YamlStream>();
  readonly #charts: ReadonlySet<string>;

  constructor(
    files: readonly SourceFile[],
    /** The name of its folder, and what git knows of it. */
    readonly about: { readonly name: string; readonly url?: string; readonly branch?: string },
  ) {
    this.tree = new SourceTree(files);
    this.paths = files.map(({ path }) => path);
    this.folders = [...new Set(this.paths.flatMap(ancestorsOf))].sort();
    this.#charts = new Set(this.paths.filter((path) => posix.basename(path) === 'Chart.yaml').map(parentOf));
  }

  /** Undefined if the file is missing, is not text, or is a link that leads nowhere in the repository. */
  text(path: string): string | undefined {
    const entry = this.tree.get(path);
    const file = entry && this.tree.follow(entry);
    const text = typeof file === 'object' ? readText(file) : undefined;
    return typeof text === 'string' ? text : undefined;
  }

  yaml(path: string): YamlStream {
    return ensure(this.#streams, path, () => parseYamlDocuments(this.text(path) ?? ''));
  }

  /** A file of one mapping, such as Helm values. Undefined if it is missing or anything else. */
  mapping(path: string): JsonObject | undefined {
    return mappingIn(this.text(path));
  }

  /** The mappings in a file, with the items of a List in its place. */
  documents(file: string): Written[] {
    return this.yaml(file).documents.flatMap((document) => {
      const [apiVersion, kind = ''] = ['apiVersion', 'kind'].map((key) => stringAt(document.value, key));
      // A custom kind may also end in "List", and then has a name. The items of a typed list may lack their kind.
      const isList = kind === 'List' || (kind.endsWith('List') && nameOf(document.value) === '');
      const implied = isList && kind !== 'List' ? { apiVersion, kind: kind.slice(0, -'List'.length) } : {};
      const items = isList && valueAtPath(document.value, ['items']);
      const roots: YamlPath[] = Array.isArray(items) ? items.map((_, index) => ['items', index]) : [[]];
      return roots.flatMap((root) => {
        const value = valueAtPath(document.value, root);
        const placeOf = (path: YamlPath): SourceLocation => ({ file, line: document.lineOf([...root, ...path]) });
        return isObject(value) ? [{ file, value: { ...implied, ...value }, placeOf }] : [];
      });
    });
  }

  /** The YAML files that are no chart's templates. */
  get plainFiles(): string[] {
    const inChart = (path: string): boolean =>
      ancestorsOf(path).some((folder) => this.isChart(folder) && isWithin(path, posix.join(folder, 'templates')));
    return this.paths.filter((path) => isYaml(path) && !inChart(path));
  }

  /** Every object in those files that `isWanted`. */
  find(isWanted: (object: Manifest) => boolean): Written[] {
    return this.plainFiles
      .flatMap((file) => this.documents(file))
      .filter(({ value }) => isManifest(value) && isWanted(value));
  }

  isChart(folder: string): boolean {
    return this.#charts.has(folder);
  }

  isKustomization(folder: string): boolean {
    return kustomizationIn(folder, this.tree).length > 0;
  }

  filesIn(folder: string): string[] {
    return this.paths.filter((path) => path !== folder && isWithin(path, folder));
  }

  /** Whether a file holds manifests, or may but cannot be read. Such a file then fails its build, with the reason. */
  holdsManifests(path: string): boolean {
    if (!isYaml(path)) return false;
    const text = this.text(path);
    if (text === undefined) return true;
    const { documents, errors } = this.yaml(path);
    if (errors.length > 0) return mayHoldManifest(text);
    return documents.some(({ value }) => isManifest(value) && !isToolConfiguration(value));
  }

  /** The rules of all ignore files of this name, such as `.sourceignore`. */
  ignoreRules(name: string): IgnoreRules {
    const rules = new IgnoreRules();
    for (const path of this.paths) if (posix.basename(path) === name) rules.add(parentOf(path), this.text(path) ?? '');
    return rules;
  }

  /**
   * Finds where an object that was built from these files was written. A field that a patch has set is found in the
   * patch. Kustomize may have changed the name, so the longest name that is a part of it counts.
   */
  locate(value: JsonObject, files: readonly string[], fallback: SourceLocation): Located {
    const name = nameOf(value);
    const alike = (): Written[] =>
      files
        .filter(isYaml)
        .flatMap((file) => this.documents(file))
        .filter((each) => each.value.kind === value.kind && name.includes(nameOf(each.value)))
        .filter((each) => each.value.apiVersion === value.apiVersion)
        .sort((a, b) => nameOf(b.value).length - nameOf(a.value).length);
    const placeOf = (path: YamlPath): SourceLocation => {
      const [all, wanted] = [alike(), valueAtPath(value, path)];
      const setting = all.filter((each) => valueAtPath(each.value, path) !== undefined);
      const found = setting.find((each) => sameJson(valueAtPath(each.value, path), wanted)) ?? setting[0] ?? all[0];
      return found?.placeOf(path) ?? fallback;
    };
    return { value, placeOf };
  }

  /** Finds where a rendered object's field may come from: the first line of the template with its key, or one above it. */
  locateInTemplates(value: JsonObject, files: readonly string[], fallback: string): Located['placeOf'] {
    const kind = new RegExp(`^\\s*kind: *["']?${escapeRegExp(stringAt(value, 'kind') ?? '')}\\b`, 'm');
    const file = files.find((each) => kind.test(this.text(each) ?? '')) ?? fallback;
    const lines = (this.text(file) ?? '').split(LINE_END).map((line) => line.trim().replace(/^- /, ''));
    const start = Math.max(
      0,
      lines.findIndex((line) => kind.test(line)),
    );
    return (path) => {
      const below = (from: number, step: string | number): number =>
        Math.max(
          from,
          lines.findIndex((line, index) => index > from && line.startsWith(`${step}:`)),
        );
      return { file, line: path.reduce(below, start) + 1 };
    };
  }
}

/** The mapping in a YAML text, which may be empty. Undefined if the text is anything else. */
export function mappingIn(text: string | undefined): JsonObject | undefined {
  if (text === undefined) return undefined;
  const { documents, errors } = parseYamlDocuments(text);
  const value = documents[0]?.value ?? {};
  return errors.length === 0 && documents.length < 2 && isObject(value) ? value : undefined;
}
