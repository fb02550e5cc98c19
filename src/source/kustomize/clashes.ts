import { posix } from 'node:path';
import { type SourceLocation, warningAt } from '../../api/diagnostics.js';
import { type ResourceKey, keyOf, keyOfManifest } from '../../api/kubernetes/identity.js';
import { API_VERSIONS } from '../../api/kubernetes/well-known.js';
import type { Cluster } from '../../api/source/cluster.js';
import { ensure } from '../../base/collections.js';
import { plural, shortList } from '../../base/words.js';
import { stringifyYaml } from '../../base/yaml/index.js';
import { type SourcePart, definedTwice } from '../assemble/variants.js';
import type { KustomizationInputs } from './inputs.js';

type Built = SourcePart & { readonly inputs: KustomizationInputs };

const scalar = (text: string): string => (text.includes(',') ? JSON.stringify(text) : stringifyYaml(text).trimEnd());

/** The clusters that an overlay seems to be for: the one with its name, or those with a label of that value. */
function likelyTarget(folder: string, clusters: readonly Cluster[]): string {
  const name = posix.basename(folder);
  const label = clusters.flatMap(({ labels = {} }) => Object.keys(labels).filter((key) => labels[key] === name))[0];
  if (label !== undefined) return `{ labelSelector: { matchLabels: { ${scalar(label)}: ${scalar(name)} } } }`;
  return `{ clusterNames: [${clusters.some((cluster) => cluster.name === name) ? scalar(name) : 'CLUSTER'}] }`;
}

/** A message is one line, so the YAML is in flow style. It can be pasted as it is. */
function linesToAdd(entries: readonly string[], fleet: SourceLocation | undefined): string {
  const sources = `sources: [${entries.join(', ')}]`;
  const step = sources.includes('[CLUSTER]') ? 'Replace CLUSTER with names, and' : 'Check the clusters, and';
  return fleet
    ? `${step} add this to the spec of the Fleet at ${fleet.file}:${fleet.line}: ${sources}`
    : `${step} put this in a new file fleet.yaml: { apiVersion: ${API_VERSIONS.gitmada}, kind: Fleet, metadata: { name: fleet }, spec: { ${sources} } }`;
}

/**
 * Without `spec.sources` every overlay is for every cluster, so overlays of one base define each object several times.
 * Reports that once, with the lines to add, and drops the repeats so that they are not reported one by one.
 */
export function withoutClashes<Part extends Built>(
  built: readonly Part[],
  clusters: readonly Cluster[],
  fleet: SourceLocation | undefined,
): Part[] {
  const firsts = new Map<ResourceKey, { part: Part; location: SourceLocation }>();
  const clashes: { key: ResourceKey; part: Part; location: SourceLocation }[] = [];
  const parts = built.map((part) => {
    const isFirst = (key: ResourceKey, location: SourceLocation): boolean => {
      const isOwn = ensure(firsts, key, () => ({ part, location })).part === part;
      if (!isOwn) clashes.push({ key, part, location });
      return isOwn;
    };
    return {
      ...part,
      templates: part.templates.filter(({ manifest, location }) => isFirst(keyOfManifest(manifest), location)),
      declarations: part.declarations.filter(
        ({ into, ref, value }) => into !== 'charts' || isFirst(keyOf(ref), value.location),
      ),
    };
  });
  const [clash] = clashes;
  const first = clash && firsts.get(clash.key);
  if (!clash || !first) return [...built];
  const clashing = new Set(clashes.flatMap(({ key, part }) => [firsts.get(key)?.part, part]));
  // Every kustomization is listed, because one that `spec.sources` leaves out is no longer built.
  const entries = built.map((part) => {
    const { folder } = part.inputs;
    return `{ path: ${scalar(folder || '.')}${clashing.has(part) ? `, targetCluster: ${likelyTarget(folder, clusters)}` : ''} }`;
  });
  const names = built.filter((part) => clashing.has(part)).map(({ inputs }) => inputs.folder || '.');
  const count = plural(new Set(clashes.map(({ key }) => key)).size, 'object');
  const message = `${shortList(names, 4)} define the same ${count}, and without spec.sources each is for every cluster. ${linesToAdd(entries, fleet)}`;
  const diagnostics = [
    definedTwice(clash.key, { ...first, builtBy: first.part.builtBy }, { ...clash, builtBy: clash.part.builtBy }),
    warningAt({ file: clash.part.inputs.file, line: 1 }, 'MissingSources', message),
  ];
  return parts.map((part, index) =>
    index === 0 ? { ...part, diagnostics: [...part.diagnostics, ...diagnostics] } : part,
  );
}
