import type { DiagnosticCode } from '../../../api/diagnostic-codes.js';
import { type Diagnostic, warningAt } from '../../../api/diagnostics.js';
import { type Manifest, type ResourceKey, describeResource, keyOf } from '../../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../../api/kubernetes/well-known.js';
import { clustersOf } from '../../../api/ledger/cluster-set.js';
import type { Ledger } from '../../../api/ledger/ledger.js';
import type { Rollout, RolloutRecord } from '../../../api/source/rollout.js';
import type { Source } from '../../../api/source/source.js';
import { groupBy } from '../../../base/collections.js';
import { compareText, digest } from '../../../base/json.js';
import { bestPrecision } from '../../../scheduler/claim.js';
import type { ReleaseContext } from '../../model/context.js';
import type { DecisionInputs } from '../../model/inputs.js';
import type { PendingChanges } from '../../model/pending-changes.js';
import type { PlacementContext, ResourcePlacement } from '../../model/placement.js';
import { standings } from './cluster-status.js';
import { holdForRollout } from './gate.js';
import { advance } from './progress.js';
import { rolloutRevisionOf } from './revisions.js';
import { StableSource } from './stable-source.js';
import type { RolloutCluster } from './updated-clusters.js';

/** Runs the source's Rollouts within one decision. */
export class Staging {
  readonly records = new Map<string, RolloutRecord>();
  readonly wakeTimes: (number | undefined)[] = [];
  readonly diagnostics: Diagnostic[] = [];

  constructor(
    private readonly inputs: DecisionInputs,
    private readonly context: PlacementContext,
    private readonly drafts: ReadonlyMap<ResourceKey, ResourcePlacement>,
  ) {}

  /** Moves each rollout on, and holds what it has not reached. Gives passages for old resources that had to be brought back. */
  gate(passages: readonly PendingChanges[], release: ReleaseContext): PendingChanges[] {
    const { source, ledger, pastSources, offline } = this.inputs;
    if (source.rollouts.length === 0) return [];
    const members = groupBy(passages, (passage) => this.#rolloutOf(passage));
    const revived: PendingChanges[] = [];
    for (const rollout of source.rollouts) {
      const own = members.get(rollout) ?? [];
      if (own.length === 0) this.#warn(rollout, 'SelectsNothing', 'selects no resource. Check its resourceSelectors');
      // With no clusters to report, what is wanted is the end of every rollout.
      if (offline) continue;
      const record = this.#advance(rollout, own, release);
      if (record.state === 'Complete') continue;
      if (record.state === 'Halted')
        this.#warn(rollout, 'RolloutHalted', `has halted at stage ${record.stageName}. ${record.message}`);

      const stable = new StableSource(pastSources?.get(record.stable?.tree ?? ''), this.context, this.drafts);
      for (const passage of own) holdForRollout(passage, record, stable, release);
      revived.push(...stable.bringDependencies([...passages, ...revived], ledger));
    }
    return revived;
  }

  #warn({ name, location }: Rollout, code: DiagnosticCode, text: string): void {
    this.diagnostics.push(warningAt(location, code, `Rollout ${name} ${text}.`));
  }

  #advance(rollout: Rollout, passages: readonly PendingChanges[], release: ReleaseContext): RolloutRecord {
    const { ledger, pin, now, reports } = this.inputs;
    const last = ledger.rollouts.get(rollout.name);
    // What a Chart that cannot be rendered has out there looks up to date, and proves nothing.
    if (last && this.inputs.source.unavailableCharts) {
      this.records.set(rollout.name, last);
      return last;
    }
    // Recovery gives every cluster a new membership. What it said under the old one is all that is known at first.
    const heard = last?.recoveredAt === undefined ? release.reports : reports;
    const { record, wakeAt } = advance(
      rollout,
      { revision: this.#revision(passages), tree: pin?.tree, last, stable: this.#stable(rollout, last), now },
      this.#participants(rollout, passages, { ...release, reports: heard }),
    );
    this.records.set(rollout.name, record);
    this.wakeTimes.push(wakeAt);
    return record;
  }

  #participants(
    { name: rollout, stages }: Rollout,
    passages: readonly PendingChanges[],
    release: ReleaseContext,
  ): RolloutCluster[] {
    const { fleet } = this.context;
    const targets = stages.map(({ targetCluster }) => fleet.matching(targetCluster));
    const admitted = clustersOf(this.inputs.ledger.rollouts.get(rollout)?.admitted ?? []);
    return [...standings(passages, admitted, release)]
      .filter(([name]) => fleet.all.has(name))
      .sort(([a], [b]) => compareText(a, b))
      .map(([name, standing]) => {
        const { liveness, annotations } = fleet.get(name);
        const stage = targets.findIndex((clusters) => clusters.has(name));
        const timeZone = annotations[ANNOTATIONS.timeZone];
        return { ...standing, name, stage: stage < 0 ? stages.length : stage, liveness, timeZone };
      });
  }

  /** What the hub fires follows no Rollout: it is new at every tick. */
  #rolloutOf({ proposal, before }: PendingChanges): Rollout | undefined {
    const { resource, firedBy } = proposal.binding;
    const variant = this.inputs.source.templates.get(keyOf(resource))?.variants[0];
    const manifest = variant?.manifest ?? before[0]?.work.work.manifest;
    const [first, second] = manifest && firedBy === undefined ? this.#selecting(manifest) : [];
    if (first && second && variant) {
      const text = `selects ${describeResource(resource)}, which follows only ${first.name}, the first by name. Narrow one`;
      this.#warn(second, 'RolloutsOverlap', text);
    }
    return first;
  }

  #selecting(manifest: Manifest): Rollout[] {
    return this.inputs.source.rollouts.filter(
      ({ resourceSelectors }) => bestPrecision(resourceSelectors, manifest) > 0,
    );
  }

  #revision(passages: readonly PendingChanges[]): string {
    const { source } = this.inputs;
    const keys = passages.map(({ proposal }) => keyOf(proposal.binding.resource));
    const templates = keys.flatMap((key) => source.templates.get(key) ?? []);
    const revision = rolloutRevisionOf(source, templates, this.context.interpreter);
    // No cluster gets an edit to a resource that no policy may act on. It has yet to be proven once one does.
    const frozen = keys.filter((key) => {
      const draft = this.drafts.get(key);
      return draft !== undefined && draft.frozen.size > 0 && !draft.requiredBy;
    });
    return frozen.length > 0 ? digest([revision, frozen]) : revision;
  }

  /** A new Rollout starts from the source that the fleet was on or, if it replaces an unfinished one, from where that did. */
  #stable(rollout: Rollout, last: RolloutRecord | undefined): RolloutRecord['stable'] {
    const { ledger, source, pastSources } = this.inputs;
    if (last && (!last.stable || last.stable.revision !== undefined)) return last.stable;
    const replaced = [...ledger.rollouts.values()].find(
      ({ name, state }) => state !== 'Complete' && !source.rollouts.some((each) => each.name === name),
    );
    const tree = ((last ?? replaced)?.stable ?? (replaced ? undefined : ledger.source))?.tree;
    if (tree === undefined) return undefined;
    // A source is loaded once the ledger names it, so its revision may come a decision later.
    const past = pastSources?.get(tree);
    if (!past) return { tree };
    const templates = [...past.templates.values()].filter(
      ({ variants }) => this.#selecting(variants[0].manifest)[0] === rollout,
    );
    return { tree, revision: rolloutRevisionOf(past, templates, this.context.interpreter) };
  }
}

/** For a ledger that is rebuilt. Of an outdated one, only the completed revisions can still be believed. */
export function recoverRollouts({ rollouts }: Source, earlier: Ledger | undefined, now: number): Ledger['rollouts'] {
  return new Map(
    rollouts.map(({ name }) => {
      const stable = earlier?.rollouts.get(name)?.stable;
      return [name, { name, revision: '', stable, state: 'Waiting', stage: 0, admitted: [], recoveredAt: now }];
    }),
  );
}
