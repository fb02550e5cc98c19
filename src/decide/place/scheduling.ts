import { type Diagnostic, errorAt, messageOf, warningAt } from '../../api/diagnostics.js';
import { type ResourceKey, describeResource, groupKindOf, refOf } from '../../api/kubernetes/identity.js';
import { ClusterSet, clustersOf, restrictGroups } from '../../api/ledger/cluster-set.js';
import { type Binding, type Claim, type Schedule, type Wait, objectKeyOf } from '../../api/ledger/ledger.js';
import { isActive } from '../../api/protocol/jobs.js';
import type { Template } from '../../api/source/source.js';
import { ensure } from '../../base/collections.js';
import { compareText } from '../../base/json.js';
import { definedGroupKind, servesVersion } from '../../kinds/definitions.js';
import { CapacityTracker, type Reservation } from '../../scheduler/capacity.js';
import { type PolicyIndex, isAutoPropagated } from '../../scheduler/claim.js';
import type { Filter } from '../../scheduler/filters.js';
import { type ScheduleRequest, countsByCluster, schedule } from '../../scheduler/schedule.js';
import { tieBreakFor } from '../../scheduler/webster.js';
import { WorkloadGroups } from '../../scheduler/workload-groups.js';
import { type Party, following, leading, partiesOf } from '../features/charts/placement.js';
import { duplication } from '../features/cronjobs/policies.js';
import { isFleetCronJob } from '../features/cronjobs/spec.js';
import type { Evicted } from '../features/failover/evictor.js';
import { isJob } from '../features/jobs/identity.js';
import { jobRequest } from '../features/jobs/scheduling.js';
import { unappliedEdits } from '../features/jobs/variants.js';
import type { PlacementContext, ResourcePlacement } from '../model/placement.js';
import { type PolicyMatch, matchPolicy, schedulePriority } from './claims.js';

/** What the scheduler needs to know of the last decision. */
export type Placed = Pick<Binding, 'resource' | 'claim' | 'template' | 'schedule' | 'target' | 'evictions'>;

interface Queued {
  readonly template: Template;
  readonly governance: PolicyMatch;
  readonly defines?: string;
}

/** Claims and schedules every template, in an order that depends on nothing but the source's content. */
export class Scheduling {
  readonly #capacity: CapacityTracker;
  readonly #groups = new WorkloadGroups();
  /** The CustomResourceDefinitions scheduled so far, by the kind that they define. */
  readonly #definitions = new Map<string, ResourcePlacement>();
  readonly #drafts = new Map<ResourceKey, ResourcePlacement>();
  #parties: ReadonlyMap<ResourceKey, Party<Queued>> = new Map();

  constructor(
    private readonly context: PlacementContext,
    private readonly policies: PolicyIndex,
    private readonly bindings: ReadonlyMap<ResourceKey, Binding>,
    /** The bindings as the last pass of this decision left them. */
    private readonly previous: ReadonlyMap<ResourceKey, Placed>,
    /** Resources to be divided anew. */
    private readonly rebalanced: ReadonlySet<ResourceKey>,
  ) {
    this.#capacity = new CapacityTracker(context.fleet, () => this.#outstanding());
  }

  run(): ResourcePlacement[] {
    const { source } = this.context;
    const queue = [...source.templates.values()].map((template) => {
      const governance = matchPolicy(template, this.previous.get(template.key), this.policies, source);
      const priority = (governance.claim && schedulePriority(governance.claim.spec, source)) ?? 0;
      return { template, governance, priority, defines: definedGroupKind(template.variants[0].manifest) };
    });
    for (const { template, governance } of queue)
      this.#join(template, governance.claim, this.previous.get(template.key)?.schedule);
    // Definitions go first, so that a custom resource may follow its own into a cluster that does not serve it yet.
    queue.sort(
      (a, b) =>
        Number(!a.defines) - Number(!b.defines) ||
        b.priority - a.priority ||
        compareText(a.template.key, b.template.key),
    );
    this.#parties = partiesOf(queue, this.context);
    return queue.map((queued) => this.#take(queued));
  }

  /** Each template is drafted once: in its turn, or before that if it leads a Chart. */
  #take(queued: Queued): ResourcePlacement {
    const { key } = queued.template;
    return ensure(this.#drafts, key, () => {
      const leader = this.#parties.get(key)?.leader;
      if (leader && leader !== queued) this.#take(leader);
      const draft = this.#draft(queued);
      if (queued.defines) this.#definitions.set(queued.defines, draft);
      this.#join(queued.template, draft.claim, draft.schedule);
      const unapplied = unappliedEdits(draft, this.bindings.get(key), this.context);
      return unapplied.length === 0 ? draft : { ...draft, diagnostics: [...draft.diagnostics, ...unapplied] };
    });
  }

  #join({ key, variants }: Template, claim: Claim | undefined, placed: Schedule | undefined): void {
    if (claim?.spec.placement.workloadAffinity) {
      this.#groups.set(key, variants[0].manifest, claim.spec.placement, clustersOf(placed?.assignments ?? []));
    }
  }

  #draft({ template, governance }: Queued): ResourcePlacement {
    const { fleet } = this.context;
    const [{ manifest, location }] = template.variants;
    const { claim, wait, frozen } = governance;
    const resource = refOf(manifest);
    const base = { key: template.key, resource, template, templateDigest: governance.template, claim, rendered: [] };
    const live = { ...base, frozen: ClusterSet.EMPTY, waits: [], diagnostics: [] };
    if (template.direct || isAutoPropagated(manifest)) {
      const assignments = restrictGroups([{ clusters: this.#written(template) }], fleet.all);
      return {
        ...live,
        claim: frozen ? undefined : claim,
        everywhere: true,
        schedule: { reason: 'Success', assignments },
      };
    }

    // A run that is over is not scheduled again, whatever becomes of its policy or its clusters.
    if (isJob(manifest) && this.context.runs.runOf(template.key, manifest).run.outcome) {
      return { ...live, schedule: { reason: 'Success', assignments: [] } };
    }

    const last = this.previous.get(template.key)?.schedule;
    const kept = last && { ...last, assignments: restrictGroups(last.assignments, fleet.all) };
    const freeze = (why: Omit<Wait, 'clusters'>, diagnostics: Diagnostic[]): ResourcePlacement => {
      const clusters = clustersOf(kept?.assignments ?? []);
      const { evictions } = this.previous.get(template.key) ?? {};
      return { ...base, schedule: kept, evictions, frozen: clusters, waits: [{ ...why, clusters }], diagnostics };
    };
    // The policy may have changed since a run was fired. The CronJob has the diagnostic.
    const problem = template.firedBy
      ? claim && duplication(manifest, claim, fleet)
      : this.context.cronProblems.get(template.key);
    if (problem) return freeze({ gate: 'Policy', reason: problem.code, message: problem.message }, []);
    if (!claim || frozen) {
      if (!wait || (wait.reason === 'NoPolicy' && !last)) return live;
      return freeze({ gate: 'Policy', ...wait }, [
        warningAt(location, wait.reason, `${describeResource(resource)}: ${wait.message}.`),
      ]);
    }

    if (isFleetCronJob(manifest)) return { ...live, schedule: { reason: 'Success', assignments: [] } };

    try {
      // While no cluster fits, its deletion is held. When one fits again, it starts from where it still runs.
      const running = (isJob(manifest) ? [] : (this.bindings.get(template.key)?.released ?? [])).map(
        ({ clusters, replicas }) => ({ clusters, replicas }),
      );
      const start =
        last?.reason === 'NoClusterFit' ? { ...last, assignments: restrictGroups(running, fleet.all) } : last;
      const { scheduling, ...evicted } = this.#schedule(template, claim, governance.template, start);
      const { reason, message, assignments } = scheduling.schedule;
      const diagnostics =
        message && reason !== 'Success'
          ? [warningAt(location, reason, `${describeResource(resource)}: ${message}.`)]
          : [];
      const waits: Wait[] = wait ? [{ gate: 'Policy', ...wait, clusters: clustersOf(assignments) }] : [];
      return {
        ...live,
        ...evicted,
        schedule: scheduling.schedule,
        scheduling,
        waits: [...waits, ...evicted.waits],
        diagnostics,
      };
    } catch (error) {
      const message = messageOf(error);
      const diagnostic = errorAt(location, 'InterpreterFailed', `${describeResource(resource)}: ${message}`);
      return freeze({ gate: 'RenderFailed', reason: 'InterpreterFailed', message }, [diagnostic]);
    }
  }

  #schedule(
    template: Template,
    claim: Claim,
    templateDigest: string | undefined,
    previous: Schedule | undefined,
  ): Evicted {
    const { placement } = claim.spec;
    const { key, variants } = template;
    const { fleet, interpreter } = this.context;
    const { manifest } = variants[0];
    const replicas = interpreter.replicas(manifest);
    const request = replicas?.requirements?.resourceRequest;
    const asked = this.#withChart(key, {
      placement,
      replicas: replicas?.count,
      request,
      filters: [...this.#resourceFilters(template), ...this.#groups.filters(key, manifest, placement, fleet.all)],
      previous,
      fresh: this.rebalanced.has(key) || previous?.rebalance === true,
      tieBreak: tieBreakFor(key),
    });
    const run = isJob(manifest) ? this.context.runs.runOf(key, manifest).run : undefined;
    const subject = {
      key,
      claim,
      templateDigest,
      binding: this.bindings.get(key),
      evictions: this.previous.get(key)?.evictions ?? [],
      alsoOn: ClusterSet.of(run?.shares.filter(isActive).map(({ cluster }) => cluster) ?? []),
    };
    const evicted = this.context.evictor.schedule(
      subject,
      run ? jobRequest(asked, manifest, run, fleet) : asked,
      (each) => schedule(each, { fleet, capacity: this.#capacity }),
    );
    if (replicas) this.#capacity.reserve(() => added(previous, evicted.scheduling.schedule));
    return evicted;
  }

  #withChart(key: ResourceKey, request: ScheduleRequest): ScheduleRequest {
    const party = this.#parties.get(key);
    if (!party) return request;
    if (party.leader.template.key !== key) return following(request, this.#take(party.leader));
    const others = party.members.flatMap(({ template }) => this.previous.get(template.key)?.schedule ?? []);
    return leading(request, others, this.context.fleet.all);
  }

  /** The clusters for which the template has a variant. */
  #written({ variants }: Template): ClusterSet {
    return ClusterSet.union(variants.map(({ targetCluster }) => this.context.fleet.matching(targetCluster)));
  }

  #resourceFilters(template: Template): Filter[] {
    const { manifest } = template.variants[0];
    const { apiVersion, kind } = manifest;
    const definition = this.#definitions.get(groupKindOf(manifest));
    const defined =
      definition && servesVersion(definition.template.variants[0].manifest, apiVersion)
        ? definition.schedule
        : undefined;
    const serving = ClusterSet.union([
      this.context.fleet.serving(apiVersion, kind),
      clustersOf(defined?.assignments ?? []),
    ]);
    return [
      {
        reason: 'NoVariant',
        message: 'is not among those that the resource is written for',
        passing: this.#written(template),
      },
      { reason: 'APIEnablement', message: `does not serve ${kind} in ${apiVersion}`, passing: serving, newOnly: true },
    ];
  }

  /** Replicas of earlier decisions that the clusters' reports do not account for yet. */
  *#outstanding(): Generator<Reservation> {
    for (const [key, { resource, schedule: placed, target }] of this.previous) {
      if (!placed?.replicas || !this.context.source.templates.has(key)) continue;
      for (const { clusters, replicas = 0, name, work } of target) {
        for (const cluster of clusters.names) {
          const report = this.context.reports.get(cluster)?.works.get(objectKeyOf({ resource }, { name }));
          // While a workload rolls out or a Job starts, only the pods that it has made are in the cluster's figures.
          const arrived = report?.share
            ? report.share.state !== 'Claimed' || Boolean(report.status?.active ?? report.status?.succeeded)
            : report?.work === work && report?.applied === true && report.health !== 'Unhealthy';
          if (arrived) continue;
          const made = typeof report?.status?.replicas === 'number' ? report.status.replicas : 0;
          // A Job that goes whole was scheduled as one replica, however many pods it has.
          const unreported = Math.min(replicas, placed.replicas) - made;
          if (unreported > 0) yield { cluster, replicas: unreported, request: placed.request };
        }
      }
    }
  }
}

function* added(before: Schedule | undefined, after: Schedule): Generator<Reservation> {
  const held = countsByCluster(before?.assignments);
  for (const [cluster, count] of countsByCluster(after.assignments)) {
    const replicas = count - (held.get(cluster) ?? 0);
    if (replicas > 0) yield { cluster, replicas, request: after.request };
  }
}
