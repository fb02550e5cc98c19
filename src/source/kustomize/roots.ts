import { type Diagnostic, errorAt, warningAt } from '../../api/diagnostics.js';
import type { SourceRoot } from '../../api/source/source.js';
import { ensure } from '../../base/collections.js';
import { digest } from '../../base/json.js';
import { BuildCache, tryBuild } from '../build/failure.js';
import { type StoredValues, idOf } from '../build/stored-values.js';
import type { BuildOptions } from '../build/workspace.js';
import { type SourceTree, isWithin } from '../files/tree.js';
import { LoadCache } from '../load-cache.js';
import type { ParsedFile } from '../parse/parse-file.js';
import { type KustomizeOutput, readKustomizeOutput, runKustomize } from './build.js';
import { InputWalk, type KustomizationInputs, kustomizationIn } from './inputs.js';
import type { KustomizationPaths } from './references.js';

/**
 * The entries of the Fleet's `spec.sources` whose folder most closely contains a path. Several entries may name the
 * same folder.
 */
export function sourcesOf(path: string, sources: readonly SourceRoot[]): SourceRoot[] {
  const above = sources.filter((source) => isWithin(path, source.path));
  const depth = Math.max(...above.map((source) => source.path.length));
  return above.filter((source) => source.path.length === depth);
}

/** The kustomizations of one tree, and which of them are built. */
export class Kustomizations {
  readonly #inputs = new Map<string, KustomizationInputs>();

  constructor(
    private readonly tree: SourceTree,
    private readonly folders: readonly string[],
    private readonly kustomizer: Kustomizer,
  ) {}

  inputsOf(folder: string): KustomizationInputs {
    return ensure(this.#inputs, folder, () => new InputWalk(folder, this.tree, this.kustomizer.references));
  }

  /**
   * The kustomizations that no other one includes, except those of `kind: Component`. Kustomizations that include each
   * other are all returned, so that building them reports the cycle.
   */
  topLevel(): KustomizationInputs[] {
    const all = this.folders.map((folder) => this.inputsOf(folder));
    const included = new Set(
      all.flatMap(({ folder, includes }) =>
        [...includes].filter((other) => !this.inputsOf(other).includes.has(folder)),
      ),
    );
    return all.filter(({ folder, isComponent }) => !included.has(folder) && !isComponent);
  }

  /**
   * The kustomizations that the Fleet's `spec.sources` selects. An entry names either a kustomization, or a plain
   * folder, which stands for every top-level kustomization in it.
   */
  named(sources: readonly SourceRoot[]): {
    roots: { inputs: KustomizationInputs; source: SourceRoot }[];
    diagnostics: Diagnostic[];
  } {
    const topLevel = this.topLevel();
    const diagnostics: Diagnostic[] = [];
    const roots = sources.flatMap((source) => {
      const { path, location } = source;
      if (kustomizationIn(path, this.tree).length > 0) return [{ inputs: this.inputsOf(path), source }];
      if (!this.tree.hasFolder(path))
        diagnostics.push(
          errorAt(location, 'MissingPath', `The source has no folder ${path}. Correct or remove this entry.`),
        );
      return topLevel
        .filter(({ folder }) => sourcesOf(folder, sources).includes(source))
        .map((inputs) => ({ inputs, source }));
    });
    return { roots, diagnostics };
  }

  unused(built: readonly KustomizationInputs[]): Diagnostic[] {
    const message =
      'This kustomization is not built, because spec.sources of the Fleet does not name it. Add it there, or to .gitmadaignore.';
    return this.topLevel()
      .filter((inputs) => !built.includes(inputs))
      .map(({ file }) => warningAt({ file, line: 1 }, 'UnusedKustomization', message));
  }
}

/** The builds of one load, by a digest of their files. */
export interface KustomizeOutputs {
  /** Those that the ledger has. */
  readonly stored: Readonly<Record<string, KustomizeOutput>>;
  /** Each build that the load uses is added here. */
  readonly used: Map<string, KustomizeOutput>;
}

/** Builds kustomizations. Kustomize runs only if neither the ledger nor an earlier load has a build of the same files. */
export class Kustomizer {
  readonly references = new LoadCache<KustomizationPaths>();
  readonly #outputs = new BuildCache<KustomizeOutput>();
  readonly #parsed = new BuildCache<ParsedFile>();

  constructor(
    private readonly options: BuildOptions,
    private readonly values: StoredValues,
  ) {}

  async build(inputs: KustomizationInputs, { stored, used }: KustomizeOutputs): Promise<ParsedFile> {
    if (inputs.errors.length > 0) return { templates: [], declarations: [], diagnostics: [...inputs.errors] };
    const key = digest([inputs.folder, [...inputs.files.values()].map(({ path, id }) => [path, id])]);
    return tryBuild({ file: inputs.file, line: 1 }, async () => {
      const output = stored[key] ?? (await this.#outputs.build(key, () => this.#run(inputs)));
      used.set(key, output);
      return this.#parsed.build(`${key} ${idOf(output)}`, () => readKustomizeOutput(inputs, output, this.options));
    });
  }

  async #run(inputs: KustomizationInputs): Promise<KustomizeOutput> {
    const { values } = this;
    const output = await runKustomize(inputs, this.options);
    return values.intern(
      'failure' in output ? output : { documents: output.documents.map((each) => values.intern(each)) },
    );
  }

  endLoad(): void {
    for (const cache of [this.references, this.#outputs, this.#parsed]) cache.endLoad();
  }
}
