import type { Manifest } from '../../../api/kubernetes/identity.js';
import { type ClusterSet, clustersOf } from '../../../api/ledger/cluster-set.js';
import type { Ledger, ReleasedGroup } from '../../../api/ledger/ledger.js';
import type { Source } from '../../../api/source/source.js';
import { groupBy } from '../../../base/collections.js';
import { objectAt } from '../../../base/json.js';
import { stringifyYaml } from '../../../base/yaml/index.js';
import { type WorkChange, changesBetween, pairGroups } from '../../../decide/model/pending-changes.js';
import type { ResourcePlacement } from '../../../decide/model/placement.js';
import { maskSecretForDiff } from '../../../status/redaction.js';
import type { BindingPair } from '../comparison.js';
import type { ManifestDiff } from '../types.js';
import { type DiffLine, diffYaml } from './line-diff.js';
import type { Substitutions } from './substitutions.js';

interface Piece extends Pick<ManifestDiff, 'action' | 'held'> {
  readonly clusters: ClusterSet;
  readonly lines: readonly DiffLine[];
}

/** The changes to one resource's manifest, each once, with the clusters on which it is the same. */
export function diffsOf(
  pair: BindingPair,
  draft: ResourcePlacement | undefined,
  substitutions: Substitutions,
): ManifestDiff[] {
  const { resource, before, after } = pair;
  const changes = [
    ...changesBetween(before.released, after.released).map((change) => ({ ...change, held: undefined })),
    ...heldChanges(pair, draft).map((change) => ({ ...change, held: true })),
  ];
  // What only arrives in a further cluster, just as it runs in others, is a matter of placement.
  const staying = changes.some(({ from }) => !from) ? pairGroups(before.released, after.released) : [];
  const familiar = new Set(staying.flatMap(({ from, to }) => (from ? [textOf(to ?? from)] : [])));
  const pieces = changes.flatMap(({ clusters, from, to, held }): Piece[] => {
    if (!to || (!from && familiar.has(textOf(to)))) return [];
    const lines = diffYaml(from ? textOf(from) : '', textOf(to, from?.work.work.manifest));
    return lines.length > 0 ? [{ clusters, lines, held, action: from ? 'update' : 'create' }] : [];
  });

  const exact = [...groupBy(pieces, signature).values()].flatMap(joined);
  const general = exact.map((piece) => ({ ...piece, lines: substitutions.undo(piece.lines, piece.clusters), piece }));
  return [...groupBy(general, signature).values()]
    .flatMap((same) => (same.length > 1 ? joined(same) : same.map(({ piece }) => piece)))
    .sort((a, b) => b.clusters.size - a.clusters.size)
    .map(({ clusters, lines, action, held }) => ({
      resource,
      action,
      held,
      clusters: clusters.names,
      lines: lines.map(({ text }) => text),
    }));
}

/** A CronJob that the hub fires has no Work, yet an edit to it changes every later run. */
export function cronDiffs({ crons }: Ledger, before: Source | undefined, after: Source): ManifestDiff[] {
  return [...crons].flatMap(([key, { resource }]) => {
    const [from = '', to = ''] = [before, after].map((source) =>
      source?.templates
        .get(key)
        ?.variants.map(({ manifest }) => stringifyYaml(manifest))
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

/** What is newly wanted and not let out. A reviewer approves it all the same. */
function heldChanges({ before, after }: BindingPair, draft: ResourcePlacement | undefined): WorkChange[] {
  if (after.waits.length === 0) return [];
  const wanted = (draft?.rendered ?? []).flatMap(({ work, ...group }) => (work ? [{ ...group, work }] : []));
  const wantedBefore = groupBy(before.target, ({ work }) => work);
  return changesBetween(after.released, wanted).flatMap(({ clusters, from, to }) => {
    const fresh = clusters.minus(clustersOf(wantedBefore.get(to?.work.id) ?? []));
    if (!to || fresh.size === 0) return [];
    // The mark of suspension is no part of what is wanted.
    const work = { ...to.work, work: { ...to.work.work, suspended: from?.work.work.suspended ?? false } };
    return [{ clusters: fresh, from, to: { ...to, work } }];
  });
}

/** A Work as it is compared. The count of replicas is told under placement, and would split equal changes here. */
function textOf({ work: { work }, replicas }: ReleasedGroup, earlier?: Manifest): string {
  const manifest = maskSecretForDiff(work.manifest, earlier);
  const spec = objectAt(manifest, 'spec');
  const placed = replicas !== undefined && spec?.replicas === replicas;
  const options = [
    work.conflictResolution === 'Overwrite' && '# It takes over an object of this name that is already there.\n',
    work.preserveOnDeletion && '# It is left running when it is no longer placed.\n',
    work.suspended && '# It is suspended: the agent neither applies nor repairs it.\n',
  ];
  return (
    options.filter(Boolean).join('') +
    stringifyYaml(placed ? { ...manifest, spec: { ...spec, replicas: '(as placed)' } } : manifest)
  );
}

/** Only the changed lines count, so that what overrides do to the lines around them splits nothing. */
function signature({ action, held, lines }: Piece): string {
  return JSON.stringify([action, held, lines.filter(({ path }) => path !== undefined)]);
}

/** One piece for several with the same changed lines. Context that they do not all share is left out. */
function joined(same: readonly Piece[]): Piece[] {
  const [first] = same;
  if (!first) return [];
  const texts = same.map(({ lines }) => new Set(lines.map(({ text }) => text)));
  const lines = first.lines.map((line) =>
    line.text.startsWith(' ') && !texts.every((each) => each.has(line.text)) ? { text: ' …' } : line,
  );
  return [{ action: first.action, held: first.held, clusters: clustersOf(same), lines }];
}
