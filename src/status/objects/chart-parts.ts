import type { ResourceKey } from '../../api/kubernetes/identity.js';
import type { Binding, Ledger } from '../../api/ledger/ledger.js';
import { chartOf } from '../../api/source/chart.js';
import type { Source } from '../../api/source/source.js';
import { ensure } from '../../base/collections.js';
import { primaryManifest, workManifest } from '../../decide/model/manifests.js';

export interface ChartParts {
  readonly namespace: string;
  readonly name: string;
  /** What the Chart renders now. */
  readonly resources: ResourceKey[];
  /** The bindings of those, and of what the Chart has dropped but clusters are still told to run. */
  readonly bindings: Binding[];
}

/** A Chart has no binding of its own, so views stand it on its resources. */
export function chartParts({ templates }: Pick<Source, 'templates'>, { bindings }: Ledger): ChartParts[] {
  const charts = new Map<string | undefined, ChartParts>();
  for (const template of templates.values()) {
    const chart = chartOf(primaryManifest(template));
    const [namespace = '', name] = chart?.split('/') ?? [];
    if (name === undefined) continue;
    const parts = ensure(charts, chart, (): ChartParts => ({ namespace, name, resources: [], bindings: [] }));
    const binding = bindings.get(template.key);
    parts.resources.push(template.key);
    if (binding) parts.bindings.push(binding);
  }
  for (const [key, binding] of bindings) {
    const [group] = binding.released;
    if (group && !templates.has(key)) charts.get(chartOf(workManifest(group)))?.bindings.push(binding);
  }
  return [...charts.values()];
}
