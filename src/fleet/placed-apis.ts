import type { Manifest } from '../api/kubernetes/identity.js';
import { chartOf } from '../api/source/chart.js';
import type { ApiEnablement } from '../api/source/cluster.js';
import type { Source, Template, Variant } from '../api/source/source.js';
import { ensure } from '../base/collections.js';
import { objectAt, objectsAt, stringAt } from '../base/json.js';
import { decide } from '../decide/decide.js';
import { primaryManifest } from '../decide/model/manifests.js';
import { loadInterpreter } from '../kinds/load.js';
import { definedKind } from '../kinds/scope.js';
import { type ObservedFleet, inputsFrom } from './inputs-from.js';

/** By cluster: the APIs of the CRDs that a source places there. It decides on those CRDs alone, which is quick. */
export async function placedApisOf(
  whole: Source,
  fleet: ObservedFleet | 'offline',
  now: number,
): Promise<Map<string, ApiEnablement[]>> {
  const apis = new Map<string, ApiEnablement[]>();
  const source = definitionsOf(whole);
  if (source.templates.size === 0) return apis;
  const { interpreter } = await loadInterpreter(source.rules);
  const inputs = inputsFrom(fleet, { source, interpreter }, now);
  const bindings = new Map([...inputs.ledger.bindings].filter(([key]) => source.templates.has(key)));
  const ledger = { ...inputs.ledger, bindings, runs: new Map(), crons: new Map() };
  for (const { rendered } of decide({ ...inputs, ledger, pin: undefined }).placements.values()) {
    for (const { clusters, work } of rendered) {
      const served = work ? apisOf(work.work.manifest) : [];
      for (const name of served.length > 0 ? clusters.names : []) ensure(apis, name, () => []).push(...served);
    }
  }
  return apis;
}

function definitionsOf(source: Source): Source {
  const all = [...source.templates.values()];
  const definitions = all.filter((template) => definedKind(primaryManifest(template)));
  // Under spread constraints, a Chart's CRDs go where its workload goes.
  const isSpread = source.policies.some(({ spec }) => spec.placement.spreadConstraints?.length);
  const charts = new Set(isSpread ? definitions.flatMap((each) => chartOf(primaryManifest(each)) ?? []) : []);
  const siblings = all.filter((template) => charts.has(chartOf(primaryManifest(template)) ?? ''));
  const templates = [...siblings, ...definitions.map(withoutSchemas)];
  const nothingElse = { overrides: [], rollouts: [], scalers: [], approvals: [], quotas: [] };
  return { ...source, ...nothingElse, templates: new Map(templates.map((template) => [template.key, template])) };
}

/** The schemas of some charts' CRDs come to megabytes, and placement does not read them. */
function withoutSchemas({ variants: [first, ...others], ...template }: Template): Template {
  const slim = (variant: Variant): Variant => {
    const { manifest } = variant;
    const versions = objectsAt(manifest, 'spec', 'versions').map(({ name, served }) => ({ name, served }));
    return { ...variant, manifest: { ...manifest, spec: { ...objectAt(manifest, 'spec'), versions } } };
  };
  return { ...template, variants: [slim(first), ...others.map(slim)] };
}

function apisOf(manifest: Manifest): ApiEnablement[] {
  const defined = definedKind(manifest);
  if (!defined) return [];
  const resources = [{ name: stringAt(manifest, 'spec', 'names', 'plural') ?? '', kind: defined.kind }];
  return objectsAt(manifest, 'spec', 'versions')
    .filter(({ served }) => served !== false)
    .map((version) => ({ groupVersion: `${defined.group}/${stringAt(version, 'name')}`, resources }));
}
