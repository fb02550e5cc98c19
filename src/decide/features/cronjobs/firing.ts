import type { DiagnosticCode } from '../../../api/diagnostic-codes.js';
import { type Diagnostic, errorAt, warningAt } from '../../../api/diagnostics.js';
import { type ResourceKey, describeResource, refOf } from '../../../api/kubernetes/identity.js';
import { clustersOf } from '../../../api/ledger/cluster-set.js';
import type { CronState, Ledger } from '../../../api/ledger/ledger.js';
import { SHORTEST_SKIP_MS } from '../../../api/ledger/skipped-time.js';
import { describePolicy } from '../../../api/source/policy.js';
import type { Source, Template } from '../../../api/source/source.js';
import { ensure, sum } from '../../../base/collections.js';
import { digestCached, stringAt } from '../../../base/json.js';
import { selectorPrecision } from '../../../scheduler/claim.js';
import type { FleetView } from '../../../scheduler/fleet-view.js';
import type { ReleaseContext } from '../../model/context.js';
import { claimOf } from '../../place/claims.js';
import { isJob } from '../jobs/identity.js';
import type { JobRuns } from '../jobs/runs.js';
import { cronOriginOf, firedKeyOf, jobOf } from './fired-jobs.js';
import { unconfirmed } from './handover.js';
import { CronPolicyIndex, duplication } from './policies.js';
import { beginning } from './skipped-ticks.js';
import { type CronProblem, type CronSpec, cronSpecOf, isCronJob, isFleetCronJob } from './spec.js';
import { type RunOf, fireDue, isStranded, prune } from './ticks.js';

export interface FiringInputs extends Pick<ReleaseContext, 'reports' | 'abandoned'> {
  readonly source: Source;
  readonly ledger: Ledger;
  readonly fleet: FleetView;
  readonly book: JobRuns;
}

/** When firing passes between the hub and the clusters, their clocks may differ by this much. */
const CLOCK_MARGIN_MS = 30_000;

interface Catalogue {
  readonly cronJobs: readonly Template[];
  /** By CronJob: a Job in the source that is named like one of its runs. */
  readonly clashes: ReadonlyMap<ResourceKey, Template>;
  readonly policies: CronPolicyIndex;
}

const catalogues = new WeakMap<Source, Catalogue>();

function catalogueOf(source: Source): Catalogue {
  return ensure(catalogues, source, () => {
    const templates = [...source.templates.values()];
    const clashes = templates.flatMap((template) => {
      const { manifest } = template.variants[0];
      const origin = isJob(manifest) ? cronOriginOf(refOf(manifest)) : undefined;
      return origin ? [[origin.cronJob, template] as const] : [];
    });
    const cronJobs = templates.filter(({ variants }) => isCronJob(variants[0].manifest));
    return { cronJobs, clashes: new Map(clashes), policies: new CronPolicyIndex(source) };
  });
}

/** What the fleet's CronJobs do at one moment. */
export class Firing {
  readonly crons = new Map<ResourceKey, CronState>();
  /** Fleet CronJobs that fire nothing, and whose copies in clusters stay, until this is mended. */
  readonly problems = new Map<ResourceKey, CronProblem>();
  /** CronJobs that are going back to the clusters, which may not have them yet. */
  readonly hubFiring = new Set<ResourceKey>();
  readonly diagnostics: Diagnostic[] = [];
  readonly wakeTimes: (number | undefined)[] = [];
  readonly #runOf: RunOf = (job) => this.inputs.book.runOf(firedKeyOf(job), job.variants[0].manifest).run;

  constructor(private readonly inputs: FiringInputs) {
    for (const template of catalogueOf(inputs.source).cronJobs) {
      const before = inputs.ledger.crons.get(template.key);
      const state = isFleetCronJob(template.variants[0].manifest)
        ? this.#advance(template, before)
        : before && this.#retire(template, before);
      if (state) this.crons.set(template.key, before && digestCached(before) === digestCached(state) ? before : state);
    }
  }

  #advance(template: Template, before: CronState | undefined): CronState | undefined {
    const { ledger, book, abandoned } = this.inputs;
    const [{ manifest, location }] = template.variants;
    const spec = this.#check(template);
    if (spec && 'code' in spec) {
      this.problems.set(template.key, spec);
      this.diagnostics.push(errorAt(location, spec.code, `${describeResource(refOf(manifest))}: ${spec.message}.`));
    }
    if (!spec || 'code' in spec) return before;

    let state = prune(before ?? { resource: refOf(manifest), jobs: [] }, spec, this.#runOf);
    const binding = ledger.bindings.get(template.key);
    const copies = [...(binding?.released ?? []), ...unconfirmed(binding, template, this.inputs)];
    if (clustersOf(copies).minus(abandoned).size > 0) return { ...state, since: undefined };
    const margin = binding?.vacated ? CLOCK_MARGIN_MS : 0;
    if (state.since === undefined) state = beginning(state, book.now + margin, sum(ledger.clock?.setBacks ?? []));
    const result = fireDue(state, template, spec, { now: book.now, runOf: this.#runOf });
    this.wakeTimes.push(result.wakeAt);
    this.#advise(template, spec);
    return result.state;
  }

  /** Undefined if no policy places its runs, which placement reports. */
  #check({ key, variants }: Template): CronSpec | CronProblem | undefined {
    const { clashes, policies } = catalogueOf(this.inputs.source);
    const [{ manifest }] = variants;
    const spec = cronSpecOf(manifest);
    const invalid = variants.map((variant) => cronSpecOf(variant.manifest)).find((each) => 'code' in each);
    if (invalid) return invalid;
    const clash = clashes.get(key)?.variants[0];
    if (clash) {
      const { file, line } = clash.location;
      return {
        code: 'JobNameClash',
        message: `the Job ${clash.manifest.metadata.name} (${file}:${line}) is named like one of its runs. Rename one of the two`,
      };
    }
    const policy = policies.policiesFor(manifest)[0]?.policy;
    return policy && (duplication(jobOf(manifest), claimOf(policy), this.inputs.fleet) ?? spec);
  }

  #advise({ variants: [{ manifest, location }] }: Template, { schedule }: CronSpec): void {
    const warn = (code: DiagnosticCode, message: string): void => {
      this.diagnostics.push(warningAt(location, code, `${describeResource(refOf(manifest))}: ${message}.`));
    };
    if (schedule.next(this.inputs.book.now) === undefined)
      warn('NeverFires', 'its schedule names no day in the next five years');
    for (const policy of this.inputs.source.overrides) {
      const selects = (object: typeof manifest): boolean =>
        policy.resourceSelectors.some((selector) => selectorPrecision(selector, object) > 0);
      const inScope = (policy.namespace ?? manifest.metadata.namespace) === manifest.metadata.namespace;
      if (inScope && selects(manifest) && !selects(jobOf(manifest)))
        warn(
          'OverrideSkipsRuns',
          `${describePolicy(policy, 'OverridePolicy')} selects it, but clusters get only its Jobs. Select the Job ${manifest.metadata.name} instead`,
        );
    }
  }

  /** The CronJob is the clusters' again. The runs that are under way finish, and the history goes. */
  #retire({ key, variants }: Template, before: CronState): CronState | undefined {
    const pruned = prune(before, { keepSucceeded: 0, keepFailed: 0 }, this.#runOf);
    const jobs = pruned.jobs.filter((job) => !isStranded(job, this.#runOf(job)));
    const safeAt = (before.lastTick ?? 0) + CLOCK_MARGIN_MS;
    // A tick that is far ahead came from a wrong clock, and the clusters would wait for it for nothing.
    const recent = this.inputs.book.now < safeAt && safeAt - this.inputs.book.now < SHORTEST_SKIP_MS;
    const overlaps = (stringAt(variants[0].manifest, 'spec', 'concurrencyPolicy') ?? 'Allow') === 'Allow';
    if (recent) this.wakeTimes.push(safeAt);
    if (recent || (jobs.length > 0 && !overlaps)) this.hubFiring.add(key);
    return recent || jobs.length > 0 ? { ...pruned, since: undefined, jobs } : undefined;
  }
}
