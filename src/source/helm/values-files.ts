import { type Diagnostic, type SourceLocation, errorAt, warningAt } from '../../api/diagnostics.js';
import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import { type EncryptedFile, SOPS_START } from '../../api/protocol/secrets.js';
import type { Chart, ClusterValues } from '../../api/source/chart.js';
import { variablesIn } from '../../api/source/override-variables.js';
import { formatPath } from '../../api/source/schemas/check.js';
import { variableProblem } from '../../api/source/schemas/override.js';
import { type Json, type JsonObject, isObject, stringAt } from '../../base/json.js';
import { type YamlPath, parseYamlDocuments } from '../../base/yaml/index.js';
import { BuildError, fail, orFail } from '../build/failure.js';
import { type BuildOptions, readInput } from '../build/workspace.js';
import { decodeFile, readText } from '../files/read.js';
import type { SourceTree } from '../files/tree.js';
import { LIST_COMMENT } from '../sops/mask.js';
import type { SopsFiles } from '../sops/sops-files.js';
import { mergeValues } from './values.js';

/** Values from one place: a document of a values file, or a Chart's own `values`. */
interface Layer {
  readonly values: JsonObject;
  readonly locate: (path: YamlPath) => SourceLocation;
  /** The SOPS file that the tokens in `values` stand for. */
  readonly encrypted?: EncryptedFile;
}

export const valuesFilesOf = (chart: Chart): string[] =>
  [chart, ...chart.valuesByCluster].flatMap(({ valuesFiles }) => valuesFiles);

/**
 * Reads a Chart's values files, and checks its variables. The result has the files' contents in `values` and
 * `valuesByCluster`, so nothing after this step needs the files. It has no Chart if there is an error.
 */
export async function withValuesFiles(
  chart: Chart,
  tree: SourceTree,
  options: BuildOptions,
  sops: SopsFiles,
): Promise<{ chart?: Chart; diagnostics: Diagnostic[] }> {
  const diagnostics: Diagnostic[] = [];
  const read = new Map<string, Layer[]>();
  for (const path of new Set(valuesFilesOf(chart))) {
    try {
      read.set(path, await readValuesFile(path, chart, tree, { options, sops }));
    } catch (error) {
      if (!(error instanceof BuildError)) throw error;
      diagnostics.push(error.diagnostic);
    }
  }
  const inline = [chart, ...chart.valuesByCluster].map(({ values }) => ({ values, locate: () => chart.location }));
  diagnostics.push(...[...inline, ...[...read.values()].flat()].flatMap((layer) => checkVariables(chart, layer)));
  if (diagnostics.some(({ severity }) => severity === 'error')) return { diagnostics };
  if (read.size === 0) return { chart, diagnostics };

  const layersOf = ({ valuesFiles, values }: Chart | ClusterValues): JsonObject[] => [
    ...valuesFiles.flatMap((path) => read.get(path) ?? []).map((layer) => layer.values),
    values,
  ];
  // An entry's layers stay apart. Merged ahead of time, a null in one of them would no longer clear what is under it.
  const valuesByCluster = chart.valuesByCluster.flatMap((entry) =>
    layersOf(entry).map((values) => ({ ...entry, values })),
  );
  const encrypted = [...read.values()].flatMap(([first]) => first?.encrypted ?? []);
  const values = layersOf(chart).reduce(mergeValues);
  return { chart: { ...chart, values, valuesByCluster, ...(encrypted.length > 0 && { encrypted }) }, diagnostics };
}

async function readValuesFile(
  file: string,
  chart: Chart,
  tree: SourceTree,
  { options, sops }: { options: BuildOptions; sops: SopsFiles },
): Promise<Layer[]> {
  const entry =
    tree.get(file) ??
    fail(
      chart.location,
      'MissingFile',
      `The source has no values file ${file || '.'}. A path in valuesFiles starts at the top of the source, and names a file that git does not ignore.`,
    );
  const input = orFail(tree.input(entry));
  const written = orFail(readText(input));
  const masked = written.includes(SOPS_START) ? sops.valuesOf(file, written) : { text: written };
  if ('refusal' in masked) throw new BuildError(masked.refusal);
  const { encrypted } = masked;
  const text = encrypted ? masked.text : orFail(decodeFile(file, await readInput(input, options)));
  const { documents, errors } = parseYamlDocuments(text);
  if (errors[0]) fail({ file, line: errors[0].line }, errors[0].code, errors[0].reason);
  return documents.map((document) => {
    const { value } = document;
    const locate = (path: YamlPath): SourceLocation => ({ file, line: document.lineOf(path) });
    if (!isObject(value))
      fail(locate([]), 'InvalidValue', 'A values file holds a mapping, such as "replicas: 2". Correct this one.');
    if (stringAt(value, 'apiVersion') && stringAt(value, 'kind') && stringAt(value, 'metadata', 'name')) {
      const message = `Chart ${chart.namespace}/${chart.name} lists this file in valuesFiles, but it holds a manifest. Put the values alone in a file, or in the Chart's values.`;
      fail(locate([]), 'InvalidValue', message);
    }
    return { values: encrypted ? (withoutComments(value) as JsonObject) : value, locate, encrypted };
  });
}

function withoutComments(value: Json): Json {
  if (Array.isArray(value)) return value.filter((item) => item !== LIST_COMMENT).map(withoutComments);
  if (!isObject(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, child = null]) => [key, withoutComments(child)]));
}

function checkVariables({ namespace, name, substitute }: Chart, { values, locate }: Layer): Diagnostic[] {
  if (substitute === false) return [];
  const uses = [...variableUses(values, [])];
  if (substitute) {
    return uses.flatMap(({ path, variable }) => {
      const problem = variableProblem(variable);
      const subject = `The value ${formatPath(path)} of Chart ${namespace}/${name}`;
      return problem ? errorAt(locate(path), 'UnknownVariable', `${subject} ${problem}`) : [];
    });
  }
  const message = `\${cluster.…} variables in the values of Chart ${namespace}/${name} are not filled in. To fill them in, annotate the Chart with ${ANNOTATIONS.substitute}: "true". If the text is meant literally, set that annotation to "false".`;
  // Other tools have variables of their own under `cluster.`, such as Elasticsearch's `${cluster.initial_master_nodes}`.
  const first = uses.find(({ variable }) => !variableProblem(variable));
  return first ? [warningAt(locate(first.path), 'NotSubstituted', message)] : [];
}

function* variableUses(value: Json | undefined, path: YamlPath): Generator<{ path: YamlPath; variable: string }> {
  const text = [path.at(-1), typeof value === 'string' ? value : ''];
  for (const variable of variablesIn(text)) yield { path, variable };
  if (Array.isArray(value)) for (const [index, item] of value.entries()) yield* variableUses(item, [...path, index]);
  else if (isObject(value)) for (const [key, item] of Object.entries(value)) yield* variableUses(item, [...path, key]);
}
