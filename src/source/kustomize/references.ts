import { type Json, isObject } from '../../base/json.js';
import { type YamlDocument, type YamlPath, parseYamlDocuments } from '../../base/yaml/index.js';
import { fail } from '../build/failure.js';

/** A path that a kustomization, or the configuration of a built-in plugin, makes Kustomize read. */
export interface PathReference {
  readonly target: string;
  readonly file: string;
  readonly line: number;
  /**
   * How Kustomize uses the path. A `resource` or a `plugin` may be a folder. A `secret` is a file that a
   * secretGenerator reads.
   */
  readonly role: 'resource' | 'plugin' | 'data' | 'secret';
}

export interface KustomizationPaths {
  readonly references: readonly PathReference[];
  readonly isComponent: boolean;
  /** The kustomization has no fields other than `apiVersion`, `kind` and `resources`. */
  readonly onlyLists: boolean;
}

interface Found {
  readonly value: Json | undefined;
  readonly path: YamlPath;
}

/** Kustomize matches field names without regard to case, by Unicode case folding, so the same must be done here. */
const fold = (key: string): string => key.toUpperCase().toLowerCase();

/** The non-empty values at a path of field names. Where the path meets a list, every item is searched. */
function find({ value, path }: Found, ...names: string[]): Found[] {
  if (Array.isArray(value))
    return value.flatMap((item, index) => find({ value: item, path: [...path, index] }, ...names));
  const [name, ...rest] = names;
  if (name === undefined) return value === null || value === undefined || value === '' ? [] : [{ value, path }];
  return Object.entries(isObject(value) ? value : {})
    .filter(([key]) => fold(key) === fold(name))
    .flatMap(([key, field]) => find({ value: field, path: [...path, key] }, ...rest));
}

const isInline = (text: string): boolean => /\n|^\s*\{/.test(text);

function documentsOf(file: string, text: string, line?: number): readonly YamlDocument[] {
  const { documents, errors } = parseYamlDocuments(text);
  const [error] = errors;
  if (error) fail({ file, line: line ?? error.line }, error.code, error.reason);
  const [repeated] = documents.flatMap(({ duplicateKeys }) => duplicateKeys);
  if (repeated)
    fail({ file, line: line ?? repeated.line }, 'DuplicateKey', 'The key on this line is written twice. Remove one.');
  return documents;
}

/**
 * Extracts file paths from one YAML document. `line` is set when the document is embedded in a string: every result is
 * then reported at that line.
 */
class Reader {
  constructor(
    private readonly file: string,
    private readonly document: YamlDocument,
    private readonly line?: number,
  ) {}

  texts(...names: string[]): { target: string; file: string; line: number }[] {
    return find({ value: this.document.value, path: [] }, ...names).map(({ value, path }) => {
      const place = { file: this.file, line: this.line ?? this.document.lineOf(path) };
      if (typeof value !== 'string')
        fail(place, 'WrongType', `${names.join('.')} must be a string, or a list of strings.`);
      return { target: value, ...place };
    });
  }

  paths(role: PathReference['role'], ...fields: string[]): PathReference[] {
    return fields.flatMap((field) => this.texts(...field.split('.'))).map((found) => ({ ...found, role }));
  }

  generated(role: PathReference['role'], prefix = ''): PathReference[] {
    const files = this.paths(role, `${prefix}files`).map((each) => ({
      ...each,
      target: each.target.replace(/^[^=]*=/, ''),
    }));
    return [...files, ...this.paths(role, `${prefix}envs`, `${prefix}env`)];
  }

  patches(field: string): PathReference[] {
    return this.paths('data', field).filter(({ target }) => !isInline(target));
  }

  refuse(field: string, message: string): void {
    const [found] = find({ value: this.document.value, path: [] }, field);
    if (found) fail({ file: this.file, line: this.document.lineOf(found.path) }, 'NotAllowed', message);
  }
}

const USE_A_CHART = 'Kustomize may not run Helm here. Use the kind Chart instead.';

export function readKustomization(file: string, text: string): KustomizationPaths {
  const documents = documentsOf(file, text);
  const readers = documents.map((document) => new Reader(file, document));
  const references = readers.flatMap((reader) => {
    for (const field of ['helmCharts', 'helmChartInflationGenerator']) reader.refuse(field, USE_A_CHART);
    return [
      ...reader.paths('resource', 'resources', 'bases', 'components'),
      ...reader.paths('data', 'crds', 'configurations', 'openapi.path'),
      ...reader.paths('data', 'patches.path', 'patchesJson6902.path', 'replacements.path'),
      ...reader.patches('patchesStrategicMerge'),
      ...reader.generated('data', 'configMapGenerator.'),
      ...reader.generated('secret', 'secretGenerator.'),
      ...reader
        .paths('plugin', 'generators', 'transformers', 'validators')
        .flatMap((each) => (isInline(each.target) ? readPlugins(file, each.target, each.line) : each)),
    ];
  });
  return {
    references,
    isComponent: readers.some((reader) => reader.texts('kind')[0]?.target === 'Component'),
    onlyLists: documents.every(({ value }) =>
      Object.keys(value ?? {}).every((key) => ['apiVersion', 'kind', 'resources'].includes(key)),
    ),
  };
}

/**
 * The file paths in the configuration of built-in Kustomize plugins. They are relative to the kustomization that uses
 * the plugin.
 */
export function readPlugins(file: string, text: string, line?: number): PathReference[] {
  return documentsOf(file, text, line).flatMap((document) => {
    const reader = new Reader(file, document, line);
    const place = { file, line: line ?? document.lineOf([]) };
    const [versions, kinds] = [reader.texts('apiVersion'), reader.texts('kind')];
    const kind = kinds.length === 1 ? (kinds[0]?.target ?? '') : '';
    if (kind.startsWith('Helm')) fail(place, 'NotAllowed', USE_A_CHART);
    if (versions.map(({ target }) => target).join() !== 'builtin' || !/(Transformer|Generator)$/.test(kind))
      fail(
        place,
        'NotAllowed',
        'Kustomize runs only its built-in plugins here. Commit the output of this plugin as plain manifests.',
      );
    return [
      ...reader.paths('data', 'path', 'targetFilePath', 'replacements.path'),
      ...reader.patches('paths'),
      ...reader.generated(kind === 'SecretGenerator' ? 'secret' : 'data'),
    ];
  });
}
