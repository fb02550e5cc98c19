import { join } from 'node:path';
import { YAMLSeq, isMap, isScalar, isSeq } from 'yaml';
import type { Cluster, Taint } from '../api/source/cluster.js';
import { didYouMean } from '../base/suggest.js';
import { SourceFolder } from './source-folder.js';

/**
 * Adds and removes a Cluster's taints by key. Returns the path of the edited file, or undefined if nothing had to
 * change.
 */
export async function changeTaints(
  name: string,
  dir: string,
  { add = [], remove = [] }: { add?: readonly string[]; remove?: readonly string[] },
): Promise<string | undefined> {
  const folder = await SourceFolder.open(dir);
  const cluster = clusterNamed(name, folder.source.clusters);
  const { taints = [] } = cluster.spec;
  const added = add
    .filter((key) => !taints.some((taint) => taint.key === key))
    .map((key): Taint => ({ key, effect: 'NoSchedule' }));
  const isKept = (index: number): boolean => !remove.includes(taints[index]?.key ?? '');
  if (added.length === 0 && taints.every((_, index) => isKept(index))) return undefined;

  return folder.editCluster(cluster, (document, path) => {
    const found = document.getIn([...path, 'spec'], true);
    if (found === undefined || isScalar(found)) document.setIn([...path, 'spec'], document.createNode({}));
    const spec = document.getIn([...path, 'spec']);
    const written = isMap(spec) ? spec.get('taints') : undefined;
    const list = isSeq(written) ? written : new YAMLSeq();
    // Refuse if the taints are not written out in this Cluster alone. Editing a YAML anchor would change other Clusters
    // too, and taints from an alias or a Kustomize patch cannot be edited here.
    if (!isMap(spec) || spec.anchor || list.anchor || list.items.length !== taints.length) {
      const where = `${join(dir, cluster.location.file)}:${cluster.location.line}`;
      throw new Error(
        `${where}: the taints of ${name} are shared through a YAML anchor, or set by an alias or a Kustomize patch. Edit them by hand.`,
      );
    }
    list.items = [...list.items.filter((_, index) => isKept(index)), ...added.map((each) => document.createNode(each))];
    if (list.items.length > 0) spec.set('taints', list);
    else spec.delete('taints');
  });
}

function clusterNamed(name: string, clusters: readonly Cluster[]): Cluster {
  const cluster = clusters.find((each) => each.name === name);
  if (cluster) return cluster;
  const known = clusters.map((each) => each.name);
  throw new Error(`The source has no Cluster "${name}".${didYouMean(name, known)}`);
}
