// Runs the real Kustomize and Helm, in a workspace that holds only the files that they need. Neither can download.
import { posix } from 'node:path';
import type { Manifest } from '../../../api/kubernetes/identity.js';
import type { Chart } from '../../../api/source/chart.js';
import { ensure } from '../../../base/collections.js';
import { type JsonObject, digest } from '../../../base/json.js';
import { parseYamlDocuments, stringifyYaml } from '../../../base/yaml/index.js';
import { BuildError, fail, orFail } from '../../../source/build/failure.js';
import { redactStderr, scalarsIn } from '../../../source/build/stderr.js';
import { type BuildOptions, Workspace } from '../../../source/build/workspace.js';
import { ancestorsOf } from '../../../source/files/ignore-rules.js';
import { readBytes } from '../../../source/files/read.js';
import type { SourceFile } from '../../../source/files/source-file.js';
import { SourceTree } from '../../../source/files/tree.js';
import { chartContentsOf } from '../../../source/helm/contents.js';
import { InputWalk } from '../../../source/kustomize/inputs.js';
import type { KustomizationPaths } from '../../../source/kustomize/references.js';
import { LoadCache } from '../../../source/load-cache.js';
import { isManifest, mappingIn, withName } from './repository.js';

export const textFile = (path: string, text: string): SourceFile => ({
  path,
  kind: 'file',
  read: () => Buffer.from(text),
});

/** A tree with some files added or replaced. */
export class TreeWith extends SourceTree {
  constructor(
    private readonly under: Pick<SourceTree, 'get' | 'hasFolder'>,
    private readonly texts: ReadonlyMap<string, string>,
  ) {
    super([]);
  }

  override get(path: string): SourceFile | undefined {
    const text = this.texts.get(path);
    return text === undefined ? this.under.get(path) : textFile(path, text);
  }

  override hasFolder(path: string): boolean {
    return this.under.hasFolder(path) || [...this.texts.keys()].some((each) => ancestorsOf(each).includes(path));
  }
}

export interface Built {
  readonly objects: Manifest[];
  readonly files: ReadonlyMap<string, SourceFile>;
}

/** Runs a build, and returns its error if the files are at fault. A missing program ends the whole import. */
export async function attempt<Result>(build: () => Promise<Result> | Result): Promise<Result | BuildError> {
  try {
    return await build();
  } catch (error) {
    if (error instanceof BuildError && !error.diagnostic.transient) return error;
    throw error;
  }
}

export function reasonOf({ diagnostic: { file, line, message } }: BuildError): string {
  return `${file === undefined ? '' : `${file}:${line}: `}${message.replace(/\.?$/, '.')}`;
}

export class Programs {
  readonly options: BuildOptions;
  readonly #references = new LoadCache<KustomizationPaths>();
  readonly #outputs = new Map<string, Promise<string>>();

  constructor(env: NodeJS.ProcessEnv) {
    const contentOf: BuildOptions['contentOf'] = (file) => Promise.resolve(readBytes(file));
    this.options = { env, timeLimitMs: 120_000, outputLimitBytes: 64 * 2 ** 20, contentOf };
  }

  inputsOf(tree: SourceTree, folder: string): InputWalk {
    return new InputWalk(folder, tree, this.#references);
  }

  /** With `isStrict`, a file must be in or below its kustomization's folder, as the hub demands. Flux does not. */
  async kustomize(tree: SourceTree, folder: string, { isStrict = false } = {}): Promise<Built> {
    const { files, errors } = this.inputsOf(tree, folder);
    if (errors[0]) throw new BuildError(errors[0]);
    const restrictor = `--load-restrictor=LoadRestrictions${isStrict ? 'RootOnly' : 'None'}`;
    const given = new Map([...files].map(([path, file]) => [`source/${path}`, file]));
    const output = await this.#run('kustomize', ['build', restrictor, `./source/${folder}`], given);
    return { objects: objectsIn(output), files };
  }

  /**
   * Renders a chart of the repository, with its hooks. Undefined if a dependency would have to be downloaded.
   */
  async helm(tree: SourceTree, path: string, release: HelmRelease): Promise<Manifest[] | undefined> {
    const contents = chartFiles(tree, path);
    const files = new Map([...contents].flatMap(([name, file]) => (file ? [[name, file] as const] : [])));
    if (files.size < contents.size) return undefined;
    return objectsIn(await this.template(files, release));
  }

  /** `files` are under `chart/`, or are the one archive `chart.tgz`. */
  template(
    files: ReadonlyMap<string, SourceFile>,
    { releaseName, namespace, values }: HelmRelease,
    secrets = scalarsIn(values),
  ): Promise<string> {
    const chart = files.has('chart.tgz') ? './chart.tgz' : './chart';
    // A values schema may refer to a URL, which Helm would fetch.
    const flags = [`--namespace=${namespace}`, '--values=values.yaml', '--include-crds', '--skip-schema-validation'];
    const given = new Map([...files, ['values.yaml', textFile('values.yaml', stringifyYaml(values))]]);
    return this.#run('helm', ['template', ...flags, '--', releaseName, chart], given, secrets);
  }

  #run(
    name: 'helm' | 'kustomize',
    args: string[],
    files: ReadonlyMap<string, SourceFile>,
    secrets?: string[],
  ): Promise<string> {
    const contents = [...files].map(([path, file]) => [path, Buffer.from(orFail(readBytes(file)))] as const);
    const key = digest([args, contents.map(([path, bytes]) => [path, bytes.toString('base64')])]);
    return ensure(this.#outputs, key, () =>
      Workspace.use(this.options, async (workspace) => {
        for (const [path, bytes] of contents) await workspace.write(path, bytes);
        const result = await workspace.run(name, args);
        if ('output' in result) return result.output;
        const cause = result.stderr
          .replace(/^[^]*(recursed accumulation of path '[^']*'|accumulating resources): /, '')
          .replace(/(?<![\w/.-])source\//g, '');
        const hidden = secrets ?? contents.flatMap(([, bytes]) => secretsIn(bytes.toString()));
        return fail(
          undefined,
          name === 'helm' ? 'HelmFailed' : 'KustomizeFailed',
          `${name}: ${redactStderr(cause, hidden)}`,
        );
      }),
    );
  }
}

interface HelmRelease {
  readonly releaseName: string;
  readonly namespace: string;
  readonly values: JsonObject;
}

/** A local chart's files, by their path in a workspace. A dependency that would have to be downloaded is undefined. */
export function chartFiles(tree: SourceTree, path: string): Map<string, SourceFile | undefined> {
  const chart = { origin: { path }, location: { file: posix.join(path, 'Chart.yaml'), line: 1 } } as Chart;
  return new Map([...chartContentsOf(chart, tree)].map(([name, file]) => [name, 'read' in file ? file : undefined]));
}

function secretsIn(text: string): string[] {
  if (!/kind: *["']?Secret\b|secretGenerator/.test(text)) return [];
  const mapping = mappingIn(text);
  return mapping
    ? scalarsIn([mapping.data ?? null, mapping.stringData ?? null, mapping.secretGenerator ?? null])
    : [text];
}

function objectsIn(output: string): Manifest[] {
  const { documents, errors } = parseYamlDocuments(output);
  if (errors[0]) fail(undefined, errors[0].code, `The output is not valid YAML: ${errors[0].reason}`);
  return documents.flatMap(({ value }) => (isManifest(value) ? [withName(value)] : []));
}
