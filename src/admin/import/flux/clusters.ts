import { posix } from 'node:path';
import type { SourceLocation } from '../../../api/diagnostics.js';
import { toolOf } from '../../../api/kubernetes/other-tools.js';
import { type Json, stringAt } from '../../../base/json.js';
import { isWithin } from '../../../source/files/tree.js';
import { labelFrom, takeName } from '../names.js';
import { type Context, isKind } from '../read/context.js';
import { repositoryPath } from '../read/own-url.js';
import { type Written, nameOf } from '../read/repository.js';

export const isKustomization = (object: Json): boolean =>
  isKind(object, 'kustomize.toolkit.fluxcd.io', 'Kustomization');

export interface FluxCluster {
  readonly name: string;
  /** The Kustomizations that Flux starts from. Everything else is found through them. */
  readonly roots: readonly Written[];
}

const pathOf = ({ value }: Written): string | undefined => repositoryPath(stringAt(value, 'spec', 'path'));

/** The Kustomization that `flux bootstrap` would write for a folder. */
function bootstrap(folder: string, place: SourceLocation): Written {
  const value = {
    apiVersion: 'kustomize.toolkit.fluxcd.io/v1',
    kind: 'Kustomization',
    metadata: { name: 'flux-system', namespace: 'flux-system' },
    spec: { path: folder, prune: true, sourceRef: { kind: 'GitRepository', name: 'flux-system' } },
  };
  return { file: place.file, value, placeOf: () => place };
}

/**
 * Finds the clusters: the folders that `flux bootstrap` set up, and the others under `clusters/`. A repository with
 * neither is one cluster.
 */
export function clustersOf(context: Context): FluxCluster[] {
  const { repository, localCluster } = context;
  const objects = repository.find((object) => toolOf(object) === 'flux');
  const kustomizations = objects.filter(
    ({ value }) => isKustomization(value) && stringAt(value, 'spec', 'sourceRef', 'name'),
  );
  const folders = new Map<string, Written>();
  for (const each of kustomizations.filter(({ value }) => nameOf(value) === 'flux-system')) {
    const path = pathOf(each);
    if (path !== undefined && isWithin(each.file, path)) folders.set(path, each);
  }
  for (const folder of clusterFolders(context, objects, kustomizations)) {
    if ([...folders.keys()].some((known) => isWithin(known, folder) || isWithin(folder, known))) continue;
    folders.set(folder, bootstrap(folder, { file: repository.filesIn(folder)[0] ?? folder, line: 1 }));
  }
  const taken = new Set<string>();
  const clusters = [...folders].map(([folder, root]) => ({
    name: takeName(taken, labelFrom(posix.basename(folder) || localCluster), labelFrom(folder)),
    roots: [root],
  }));
  if (clusters.length > 0 || !objects[0]) return clusters;
  const roots = kustomizations.filter(
    (each) =>
      !isApplied(
        each.file,
        kustomizations.filter((other) => other.file !== each.file),
      ),
  );
  return [{ name: localCluster, roots: roots.length > 0 ? roots : [bootstrap('', objects[0].placeOf([]))] }];
}

function isApplied(file: string, kustomizations: readonly Written[]): boolean {
  return kustomizations.map(pathOf).some((path) => path !== undefined && isWithin(file, path));
}

/** The folders `clusters/NAME` that lead to Flux's objects, except those that only serve as another's base. */
function clusterFolders(
  { repository, programs }: Context,
  objects: readonly Written[],
  kustomizations: readonly Written[],
): string[] {
  const candidates = repository.folders.filter((folder) => /(^|\/)clusters\/[^/]+$/.test(folder));
  const inputs = (folder: string): string[] =>
    repository.folders
      .filter((inner) => isWithin(inner, folder) && repository.isKustomization(inner))
      .flatMap((inner) => [...programs.inputsOf(repository.tree, inner).files.keys()]);
  const read = new Map(candidates.map((folder) => [folder, [...repository.filesIn(folder), ...inputs(folder)]]));
  return candidates.filter((folder) => {
    const isBase = [...read].some(
      ([other, files]) => !isWithin(folder, other) && files.some((file) => isWithin(file, folder)),
    );
    const outside = kustomizations.filter((each) => !isWithin(each.file, folder) && pathOf(each) === folder);
    return !isBase && outside.length === 0 && objects.some(({ file }) => read.get(folder)?.includes(file));
  });
}
