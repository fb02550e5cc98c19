import { join } from 'node:path';
import { YAMLSeq, isMap, isScalar, isSeq } from 'yaml';
import { SourceFolder } from '../../admin/source-folder.js';
import type { Cluster, Taint } from '../../api/source/cluster.js';
import { TAINTS } from '../../api/source/failover.js';
import { didYouMean } from '../../base/suggest.js';
import { say } from '../output.js';

export interface CordonFlags {
  readonly dir: string;
}

export async function cordon(name: string, { dir }: CordonFlags): Promise<void> {
  const edited = await retaint(name, dir, { add: [TAINTS.cordoned] });
  say(edited ? `Once this is merged, nothing new is placed on ${name}.` : `${name} is already cordoned.`);
}

export async function drain(name: string, { dir }: CordonFlags): Promise<void> {
  const edited = await retaint(name, dir, { add: [TAINTS.cordoned, TAINTS.draining] });
  say(
    edited
      ? `Once this is merged, divided workloads and Jobs leave ${name}. Copies that no other cluster would take over stay.`
      : `${name} is already being drained.`,
  );
}

export async function uncordon(name: string, { dir }: CordonFlags): Promise<void> {
  const edited = await retaint(name, dir, { remove: [TAINTS.cordoned, TAINTS.draining] });
  say(edited ? `Once this is merged, ${name} takes workloads again.` : `${name} is not cordoned.`);
}

/** Adds and removes taints by key. False if the Cluster is already as asked, and then no file is touched. */
async function retaint(
  name: string,
  dir: string,
  { add = [], remove = [] }: { add?: readonly string[]; remove?: readonly string[] },
): Promise<boolean> {
  const folder = await SourceFolder.open(dir);
  const cluster = clusterNamed(name, folder.source.clusters);
  const { taints = [] } = cluster.spec;
  const added = add
    .filter((key) => !taints.some((taint) => taint.key === key))
    .map((key): Taint => ({ key, effect: 'NoSchedule' }));
  const isKept = (index: number): boolean => !remove.includes(taints[index]?.key ?? '');
  if (added.length === 0 && taints.every((_, index) => isKept(index))) return false;

  await folder.editCluster(cluster, (document, path) => {
    const found = document.getIn([...path, 'spec'], true);
    if (found === undefined || isScalar(found)) document.setIn([...path, 'spec'], document.createNode({}));
    const spec = document.getIn([...path, 'spec']);
    const written = isMap(spec) ? spec.get('taints') : undefined;
    const list = isSeq(written) ? written : new YAMLSeq();
    // Through an anchor, the edit would reach other Clusters too. Through an alias or a patch, it would miss this one.
    if (!isMap(spec) || spec.anchor || list.anchor || list.items.length !== taints.length) {
      const where = `${join(dir, cluster.location.file)}:${cluster.location.line}`;
      throw new Error(`${where}: the taints of ${name} are shared, or set elsewhere. Edit them by hand.`);
    }
    list.items = [...list.items.filter((_, index) => isKept(index)), ...added.map((each) => document.createNode(each))];
    if (list.items.length > 0) spec.set('taints', list);
    else spec.delete('taints');
  });
  return true;
}

function clusterNamed(name: string, clusters: readonly Cluster[]): Cluster {
  const cluster = clusters.find((each) => each.name === name);
  if (cluster) return cluster;
  const known = clusters.map((each) => each.name);
  throw new Error(`The source has no Cluster "${name}".${didYouMean(name, known)}`);
}
