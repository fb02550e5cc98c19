// The resources that a selection chooses from, and what a `KIND/NAME` stands for among them.
import { messageOf } from '../../api/diagnostics.js';
import { type Identity, type Manifest, type ResourceKey, identityOf, keyOf } from '../../api/kubernetes/identity.js';
import { type DeletedResources, commitHistory } from '../../api/ledger/commit-changes.js';
import { selectableAs } from '../../api/source/chart.js';
import { printable } from '../../base/table.js';
import { hookOriginsOf } from '../../decide/features/charts/hook-origins.js';
import { rolloutsSelecting } from '../../decide/features/rollouts/selection.js';
import { primaryManifest, workManifest } from '../../decide/model/manifests.js';
import { LIST_WORDS, type ListName, resolveKind, resolveList } from '../get/kind-names.js';
import { listRows } from '../get/listing.js';
import type { FleetObservation } from '../read/watcher.js';

/** A selection names something that does not exist, or matches nothing. */
export class SelectionError extends Error {
  /** A suggestion may quote a name from a cluster's report. */
  constructor(message: string) {
    super(printable(message));
  }
}

export interface Candidate extends Identity {
  readonly key: ResourceKey;
  /** Once the hub has deleted the resource's Works, this has only the labels and the Chart, if the ledger recalls them. */
  readonly manifest?: Manifest;
  /** The Chart that rendered the resource. */
  readonly chart?: Manifest;
  readonly rollout?: string;
}

/**
 * The resources of the source, those that the fleet still has, and those that were deleted by `since` or a later commit.
 * Without Helm, the source lacks the objects of Charts, and their Works stand in for them.
 */
export function candidatesOf({ source, fleet, statuses }: FleetObservation, since: string | undefined): Candidate[] {
  const history = commitHistory(fleet.ledger);
  const recent = history.slice(history.findIndex(({ commit }) => commit === since));
  const keys = new Set([
    ...source.templates.keys(),
    ...fleet.ledger.bindings.keys(),
    ...statuses.map(({ key }) => key),
    ...recent.flatMap(({ changed }) => changed.flatMap(({ resources }) => resources)),
  ]);
  const deleted = new Map(
    history.flatMap((record) => record.deleted ?? []).flatMap((each) => each.resources.map((key) => [key, each])),
  );
  return [...keys].map((key) => {
    const [template, binding] = [source.templates.get(key), fleet.ledger.bindings.get(key)];
    const group = binding?.released[0];
    const manifest = template ? primaryManifest(template) : group && workManifest(group);
    const rollout = manifest && binding?.firedBy === undefined ? rolloutsSelecting(manifest, source)[0] : undefined;
    const known = manifest ?? hookOriginsOf(fleet.ledger).get(key)?.manifest ?? standInFor(key, deleted.get(key));
    return { ...identityOf(key), key, manifest: known, chart: known && selectableAs(known)[1], rollout: rollout?.name };
  });
}

function standInFor(key: ResourceKey, deleted: DeletedResources | undefined): Manifest | undefined {
  if (!deleted) return undefined;
  const [{ kind, name }, { labels, annotations }] = [identityOf(key), deleted];
  return { apiVersion: '', kind, metadata: { name, labels, annotations } };
}

/** A resource, and one name by which a `KIND/NAME` can ask for it. */
export interface Named {
  readonly name: string;
  /** The namespace of what has the name, which for a Chart need not be the resource's. Empty if it has none. */
  readonly namespace: string;
  readonly key: ResourceKey;
}

/** Everything that can follow `word/`. */
export function namesOfKind(word: string, candidates: readonly Candidate[], observation: FleetObservation): Named[] {
  const list = resolveList(word);
  if (list) return namesInList(list, candidates, observation);
  try {
    const { group, kind } = resolveKind(word, observation.source, LIST_WORDS, candidates);
    return candidates.filter((each) => each.group === group && each.kind === kind);
  } catch (error) {
    throw new SelectionError(messageOf(error));
  }
}

function namesInList(list: ListName, candidates: readonly Candidate[], observation: FleetObservation): Named[] {
  const { source } = observation;
  switch (list) {
    case 'charts':
      return candidates.flatMap(({ key, chart }) =>
        chart ? { key, name: chart.metadata.name, namespace: chart.metadata.namespace ?? '' } : [],
      );
    case 'rollouts':
      return candidates.flatMap(({ key, rollout }) => (rollout ? { key, name: rollout, namespace: '' } : []));
    case 'cronfederatedhpas':
      return source.scalers.map(({ name, namespace, target }) => ({ name, namespace, key: keyOf(target) }));
    case 'federatedresourcequotas':
      return source.quotas.map(({ name, namespace }) => ({
        name,
        namespace,
        key: keyOf({ apiVersion: 'v1', kind: 'ResourceQuota', namespace, name }),
      }));
    default:
      return listRows(list, observation).flatMap(({ view, about }) =>
        about
          ? [view.metadata.name, about.name].map((name) => ({
              name,
              namespace: about.namespace ?? '',
              key: keyOf(about),
            }))
          : [],
      );
  }
}
