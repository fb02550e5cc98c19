import { posix } from 'node:path';
import type { Diagnostic } from '../../api/diagnostics.js';
import { ensure } from '../../base/collections.js';
import { BuildError, fail, orFail } from '../build/failure.js';
import { ancestorsOf } from '../files/ignore-rules.js';
import { readText } from '../files/read.js';
import { KUSTOMIZATION_NAMES } from '../files/select.js';
import { type InputFile, type SourceTree, resolvePath } from '../files/tree.js';
import type { LoadCache } from '../load-cache.js';
import { type PathReference, type KustomizationPaths, readKustomization, readPlugins } from './references.js';

/** Everything that the build of one kustomization reads. */
export interface KustomizationInputs {
  readonly folder: string;
  /** The path of the kustomization file. */
  readonly file: string;
  readonly isComponent: boolean;
  readonly files: ReadonlyMap<string, InputFile & { readonly role: PathReference['role'] | 'kustomization' }>;
  /** The folders of the other kustomizations that this one includes, directly or not. */
  readonly includes: ReadonlySet<string>;
  readonly errors: readonly Diagnostic[];
}

/** Paths that Kustomize treats as remote and would fetch, even if the source had a file of that name. */
const REMOTE = /:\/\/|^(https?|ssh|file|git|gh):|^[^/]*@[^/]*:|^git@|^github\.com[:/]|\.git(\/|\?|$)/i;
const MAX_DEPTH = 100;

export function kustomizationIn(folder: string, tree: SourceTree): string[] {
  return KUSTOMIZATION_NAMES.map((name) => posix.join(folder, name)).filter((path) => tree.get(path));
}

/**
 * Collects the files that a kustomization refers to, recursively. Remote paths and paths outside the source become
 * errors, so Kustomize never sees them.
 */
export class InputWalk implements KustomizationInputs {
  readonly file: string;
  isComponent = false;
  readonly files = new Map<string, InputFile & { role: PathReference['role'] | 'kustomization' }>();
  readonly includes = new Set<string>();
  readonly errors: Diagnostic[] = [];
  readonly #visited = new Set<string>();

  constructor(
    readonly folder: string,
    private readonly tree: SourceTree,
    private readonly cache: LoadCache<KustomizationPaths>,
  ) {
    this.file = kustomizationIn(folder, tree)[0] ?? folder;
    this.#collect(() => this.#enter([folder]));
  }

  #collect(step: () => void): void {
    try {
      step();
    } catch (error) {
      if (!(error instanceof BuildError)) throw error;
      this.errors.push(error.diagnostic);
    }
  }

  /**
   * Reads the kustomization in the last folder of `trail`, the chain of folders that led here. `user` is set if this
   * kustomization was listed under `generators`, `transformers` or `validators`, so that its resources configure
   * plugins. `user` is then the folder of the kustomization that listed it, and paths in those configurations are
   * relative to that folder.
   */
  #enter(trail: readonly string[], user?: string): void {
    const folder = trail.at(-1) ?? '';
    if (this.#visited.size === this.#visited.add(JSON.stringify([folder, user])).size) return;
    const [path = '', another] = kustomizationIn(folder, this.tree);
    if (another)
      fail(
        { file: another, line: 1 },
        'InvalidKustomization',
        `The folder also has ${path}, and Kustomize allows only one kustomization file in a folder. Remove one.`,
      );
    const file = this.#take(path, 'kustomization');
    const read = ensure(this.cache, `${file.id}\0${path}`, () => readKustomization(path, orFail(readText(file))));
    if (trail.length === 1) this.isComponent = read.isComponent;
    if (user !== undefined && !read.onlyLists)
      fail(
        { file: path, line: 1 },
        'NotAllowed',
        'A kustomization of transformers or generators may only list resources. Remove its other fields.',
      );
    for (const reference of read.references) {
      this.#collect(() => this.#follow(user === undefined ? reference : { ...reference, role: 'plugin' }, trail, user));
    }
  }

  #follow(reference: PathReference, trail: readonly string[], user?: string): void {
    const { target, role } = reference;
    const folder = trail.at(-1) ?? '';
    // The message does not quote the path, because a URL may contain an access token.
    if (REMOTE.test(target))
      fail(
        reference,
        'LeavesSource',
        'The kustomization refers to a remote URL, and Kustomize may fetch nothing here. Copy the files into the source.',
      );
    const path = resolvePath(folder, target);
    if (path === undefined)
      fail(reference, 'LeavesSource', `${target} is outside the source. Copy it in, and give a relative path.`);
    const pluginUser = role === 'plugin' ? (user ?? folder) : undefined;
    if (!this.tree.hasFolder(path)) {
      this.#followFile(reference, path, pluginUser);
    } else if (role === 'data' || role === 'secret') {
      fail(reference, 'InvalidKustomization', `${target} is a folder. Name a file.`);
    } else if (kustomizationIn(path, this.tree).length === 0) {
      fail(reference, 'InvalidKustomization', `${target} has no kustomization.yaml. Add one, or list its files.`);
    } else if (trail.includes(path) || trail.length > MAX_DEPTH) {
      this.includes.add(path);
      fail(
        reference,
        'KustomizationCycle',
        `${target} includes itself, or nests over ${MAX_DEPTH} deep. Remove this entry.`,
      );
    } else {
      this.includes.add(path);
      this.#enter([...trail, path], pluginUser);
    }
  }

  #followFile(reference: PathReference, path: string, pluginUser: string | undefined): void {
    // If a parent of the path is a submodule or a link to a folder, report that instead of a missing file.
    const entry = [path, ...ancestorsOf(path)].map((each) => this.tree.get(each)).find(Boolean);
    if (entry) orFail(this.tree.input(entry));
    if (entry?.path !== path)
      fail(reference, 'MissingFile', `${reference.target} is not in the source. Commit it, or correct the path.`);
    const file = this.#take(path, reference.role);
    if (pluginUser === undefined) return;
    for (const each of readPlugins(path, orFail(readText(file)))) this.#follow(each, [pluginUser]);
  }

  #take(path: string, role: PathReference['role'] | 'kustomization'): InputFile {
    const entry =
      this.tree.get(path) ??
      fail(undefined, 'MissingFile', `${path} is not in the source. Commit it, or correct the path.`);
    const file = orFail(this.tree.input(entry));
    if (this.files.get(path)?.role !== 'secret') this.files.set(path, { ...file, role });
    return file;
  }
}
