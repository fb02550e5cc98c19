import type { Manifest } from '../../../api/kubernetes/identity.js';
import { type ClusterSet, clustersOf } from '../../../api/ledger/cluster-set.js';
import type { Ledger, ReleasedGroup } from '../../../api/ledger/ledger.js';
import { withEarlierTokens } from '../../../api/protocol/chart-tokens.js';
import type { Source } from '../../../api/source/source.js';
import { groupBy } from '../../../base/collections.js';
import { objectAt } from '../../../base/json.js';
import { stringifyYaml } from '../../../base/yaml/index.js';
import type { ResourcePlacement } from '../../../decide/model/placement.js';
import { type WorkChange, changesBetween, pairGroups } from '../../../decide/model/work-changes.js';
import { type TokenNotes, maskForDiff } from '../../../status/redaction.js';
import type { BindingPair } from '../comparison.js';
import type { ManifestDiff } from '../types.js';
import { ignoredEditsNote } from './ignored-edits.js';
import { type DiffLine, diffYaml } from './line-diff.js';
import type { Substitutions } from './substitutions.js';

interface ClusterDiff extends Pick<ManifestDiff, 'action' | 'held'> {
  readonly clusters: ClusterSet;
  readonly lines: readonly DiffLine[];
}

export interface DiffContext {
  readonly substitutions: Substitutions;
  readonly notes: TokenNotes;
}

/** The changes to one resource's manifest. Each distinct diff is listed once, with all the clusters that get it. */
export function diffsOf(
  pair: BindingPair,
  placement: ResourcePlacement | undefined,
  { substitutions, notes }: DiffContext,
): ManifestDiff[] {
  const { resource, before, after } = pair;
  const changes = [
    ...changesBetween(before.released, after.released).map((change) => ({ ...change, held: undefined })),
    ...heldChanges(pair, placement).map((change) => ({ ...change, held: true })),
  ];
  // A manifest that reaches a new cluster, and already runs unchanged elsewhere, is a placement change. It needs no
  // diff.
  const staying = changes.some(({ from }) => !from) ? pairGroups(before.released, after.released) : [];
  const alreadyRunning = new Set(staying.flatMap(({ from, to }) => (from ? [textOf(to ?? from)] : [])));
  const diffs = changes.flatMap(({ clusters, from, to, held }): ClusterDiff[] => {
    if (!to || (!from && alreadyRunning.has(textOf(to)))) return [];
    const { manifest, share } = to.work.work;
    const lines = [
      // A Job's new run is a new object, which gets all of the manifest's values.
      ...(from && !share
        ? ignoredEditsNote(from.work.work.manifest, withEarlierTokens(manifest, from.work.work.manifest))
        : []),
      ...diffYaml(from ? textOf(from) : '', textOf(to, from?.work.work.manifest, notes)),
    ];
    return lines.length > 0 ? [{ clusters, lines, held, action: from ? 'update' : 'create' }] : [];
  });

  const exact = [...groupBy(diffs, signature).values()].flatMap(mergeDiffs);
  // Diffs that differ only in a substituted value, such as the cluster's name, are shown once, with the variable.
  const general = exact.map((diff) => ({ ...diff, lines: substitutions.undo(diff.lines, diff.clusters), diff }));
  return [...groupBy(general, signature).values()]
    .flatMap((same) => (same.length > 1 ? mergeDiffs(same) : same.map(({ diff }) => diff)))
    .sort((a, b) => b.clusters.size - a.clusters.size)
    .map(({ clusters, lines, action, held }) => ({
      resource,
      action,
      held,
      clusters: clusters.names,
      lines: lines.map(({ text }) => text),
    }));
}

/**
 * Diffs of the CronJobs whose Jobs the hub creates on schedule. Such a CronJob is sent to no cluster and has no Work to
 * compare, so its manifests in the two sources are compared instead.
 */
export function cronDiffs({ crons }: Ledger, before: Source | undefined, after: Source): ManifestDiff[] {
  return [...crons].flatMap(([key, { resource }]) => {
    const [from = '', to = ''] = [before, after].map((source) =>
      source?.templates
        .get(key)
        ?.variants.map(({ manifest }) => stringifyYaml(maskForDiff(manifest)))
        .join('---\n'),
    );
    if (to === '' || to === from) return [];
    return {
      resource,
      action: from ? 'update' : 'create',
      clusters: [],
      lines: diffYaml(from, to).map(({ text }) => text),
    };
  });
}

/**
 * Changes that the proposed source introduces but that a gate holds back for now. The plan shows them, because after
 * the merge they go out as soon as the gate opens, with no further review.
 */
function heldChanges({ before, after }: BindingPair, placement: ResourcePlacement | undefined): WorkChange[] {
  if (after.waits.length === 0) return [];
  const wanted = (placement?.rendered ?? []).flatMap(({ work, ...group }) => (work ? [{ ...group, work }] : []));
  const wantedBefore = groupBy(before.target, ({ work }) => work);
  return changesBetween(after.released, wanted).flatMap(({ clusters, from, to }) => {
    const fresh = clusters.minus(clustersOf(wantedBefore.get(to?.work.id) ?? []));
    if (!to || fresh.size === 0) return [];
    // Copy the old Work's `suspended` flag, so that the flag does not show up as a change.
    const work = { ...to.work, work: { ...to.work.work, suspended: from?.work.work.suspended ?? false } };
    return [{ clusters: fresh, from, to: { ...to, work } }];
  });
}

/**
 * The text of a Work for diffing. The replica count is replaced by a placeholder: the Placement section shows it, and
 * different counts would split one diff into many.
 */
function textOf({ work: { work }, replicas }: ReleasedGroup, earlier?: Manifest, notes?: TokenNotes): string {
  const manifest = maskForDiff(work.manifest, earlier, notes);
  const spec = objectAt(manifest, 'spec');
  const placed = replicas !== undefined && spec?.replicas === replicas;
  const options = [
    work.conflictResolution === 'Overwrite' && '# The agent takes over an existing object of this name.\n',
    work.preserveOnDeletion && '# The object is left running when it is no longer placed.\n',
    work.suspended && '# Suspended: the agent neither applies nor repairs the object.\n',
  ];
  return (
    options.filter(Boolean).join('') +
    stringifyYaml(placed ? { ...manifest, spec: { ...spec, replicas: '(as placed)' } } : manifest)
  );
}

/**
 * A key under which equal diffs are grouped. Context lines are ignored, so that per-cluster overrides near a change do
 * not split it.
 */
function signature({ action, held, lines }: ClusterDiff): string {
  return JSON.stringify([action, held, lines.filter(({ path }) => path !== undefined)]);
}

/**
 * Merges diffs with the same changed lines into one. A context line that differs between them is shown as an ellipsis.
 */
function mergeDiffs(same: readonly ClusterDiff[]): ClusterDiff[] {
  const [first] = same;
  if (!first) return [];
  const texts = same.map(({ lines }) => new Set(lines.map(({ text }) => text)));
  const lines = first.lines.map((line) =>
    line.text.startsWith(' ') && !texts.every((each) => each.has(line.text)) ? { text: ' …' } : line,
  );
  return [{ action: first.action, held: first.held, clusters: clustersOf(same), lines }];
}
