import pMap from 'p-map';
import { warningAt } from '../../api/diagnostics.js';
import type { Ledger, Member } from '../../api/ledger/ledger.js';
import type { FormerRepo, MoveEvidence } from '../../api/ledger/repo-move.js';
import { GATEWAY_REPO } from '../../api/protocol/cluster-access.js';
import type { Source } from '../../api/source/source.js';
import { groupBy } from '../../base/collections.js';
import { digest } from '../../base/json.js';
import type { HeartbeatState } from '../../decide/members/members.js';
import type { FleetReader } from '../../fleet/fleet-reader.js';
import type { FleetState } from '../../fleet/fleet-state.js';
import { REPOSITORIES_AT_ONCE, isContentError } from '../../fleet/routed-remote.js';
import { GitError } from '../../git/errors.js';
import type { Oid } from '../../git/objects/codec.js';
import type { RefUpdate, Remote } from '../../git/remote.js';
import type { Clock } from '../../runtime/clock.js';
import { GATEWAY_POINTER_REF, writeGatewayPointer } from '../../state/gateway-pointer.js';
import { heartbeatRef, statusRef, workRef } from '../../state/refs.js';
import type { CommitKeys } from '../../state/trust.js';
import type { HubDiagnostic } from '../hub-log.js';
import type { HubSnapshot } from '../read/consistent-reader.js';
import { type Location, locateClusters } from './locate.js';
import { nextSteps } from './move-steps.js';
import { type ClusterRefs, OtherRepos, type Repo, refsOfCluster } from './other-repos.js';
import { isNewerReport, withoutParents } from './report-copies.js';
import { withUnreportedWork } from './unreported-work.js';

/** An agent without a work branch sends a heartbeat at least twice in this time. */
const WAITING_MS = 90_000;
/** A git host deletes refs slowly, and meanwhile takes no work branches from the hub. So each step cleans up only these. */
const CLEANUPS_PER_STEP = 50;
const REF_OF = { work: workRef, status: statusRef, heartbeat: heartbeatRef };

/** What the moves add to a publication, and take from it. */
export interface MovePlan {
  /** An update without a `remote` is for the gateway. */
  readonly updates: readonly (RefUpdate & { readonly remote?: Remote })[];
  /** The clusters whose work branch must not be written yet. */
  readonly held: ReadonlySet<string>;
  /** The clusters whose work branch starts anew, each with the outdated tip that is in its place, if any. */
  readonly opened: ReadonlyMap<string, Oid | undefined>;
}

interface PlanDraft extends MovePlan {
  readonly updates: (RefUpdate & { readonly remote?: Remote })[];
  readonly held: Set<string>;
  readonly opened: Map<string, Oid | undefined>;
  readonly deletions: Deletion[];
}

interface Deletion {
  readonly member: Member;
  readonly refs: ClusterRefs;
  readonly kinds: readonly (keyof ClusterRefs)[];
}

interface MoverOptions {
  readonly clock: Clock;
  readonly keys?: CommitKeys;
  readonly timeoutMs?: number;
  readonly wasWriting: (url: string) => boolean;
  readonly wake?: (minDelayMs?: number) => void;
}

/** The hub's side of moves to and from the gateway: what a decision must know, and the refs that follow from it. */
export class Mover {
  /** Set while a recovery, and not the ledger, says where the clusters are. */
  locations: ReadonlyMap<string, Location> = new Map();
  readonly #others: OtherRepos;
  #listedAt?: number;
  /** By cluster: when its agent last asked the gateway for a work branch. */
  readonly #waitingAt = new Map<string, number>();
  /** By cluster: the last report that this hub has tried to copy to a git host. */
  readonly #copies = new Map<string, Oid>();
  readonly #pointers = new Map<Repo, { readonly url: string; readonly commit: Oid }>();
  /** The clusters whose report in the old repository could not be fetched. */
  #unfetched = new Set<string>();
  #unpin?: () => void;
  #lastPlan?: { readonly snapshot: HubSnapshot; readonly ledger: Ledger; readonly plan: MovePlan };

  constructor(
    private readonly reader: FleetReader,
    private readonly options: MoverOptions,
  ) {
    this.#others = new OtherRepos(reader, options);
  }

  get warnings(): HubDiagnostic[] {
    return [...this.#others.errors].map(([repo = this.reader.remote.url, { message }]) => {
      const text = `Clusters are moving to or from ${repo}, which the hub cannot read. Check that git host, and the hub's credential for it. ${message}`;
      return { ...warningAt(undefined, 'MoveRepoDown', text), repo };
    });
  }

  /** Call for each heartbeat at the gateway. One from a cluster that is yet to move there asks for that move. */
  noteHeartbeat(cluster: string): void {
    if (this.reader.ledger?.members.get(cluster)?.move?.to !== GATEWAY_REPO) return;
    if (!this.#isWaiting(cluster)) this.options.wake?.(500);
    this.#waitingAt.set(cluster, this.options.clock.elapsed());
  }

  /** Returns true if the fleet must be read again, because some cluster is not where the last read looked for it. */
  async locate(snapshot: HubSnapshot, source: Source, signal?: AbortSignal): Promise<boolean> {
    const { reader, options } = this;
    const others = new OtherRepos(reader, options);
    this.locations = await locateClusters(snapshot, source, { reader, others, keys: options.keys?.hub?.() }, signal);
    return reader.followLocations(this.locations);
  }

  /** Reads the other repositories of the moving clusters. `fingerprint` changes with anything that can advance a move. */
  async observe(
    snapshot: HubSnapshot,
    heartbeats: ReadonlyMap<string, HeartbeatState>,
    signal?: AbortSignal,
  ): Promise<{ evidence: Map<string, MoveEvidence>; fingerprint: string }> {
    const { state, tips } = snapshot;
    const { members, sequence = 0 } = state.ledger ?? {};
    const moving = [...(members?.values() ?? [])].filter(({ move, movedFrom }) => move ?? movedFrom);
    const repos = moving.flatMap(({ move, movedFrom }) => [
      ...(move ? [move.to] : []),
      ...(movedFrom ? [movedFrom.repo] : []),
    ]);
    if (!state.isReused || this.#listedAt !== sequence) await this.#others.list(repos, sequence, signal);
    this.#listedAt = sequence;
    const unopened = moving.filter(({ name, movedFrom }) => movedFrom && !isOpen(movedFrom, tips.get(name)));
    await this.#fetchReports(unopened, signal);

    const evidence = new Map(moving.map((member) => [member.name, this.#evidenceOf(member, snapshot)]));
    for (const byCluster of [this.#waitingAt, this.#copies])
      for (const name of byCluster.keys()) if (!evidence.has(name)) byCluster.delete(name);
    const seen = moving.map((member) => {
      const { name } = member;
      return [evidence.get(name), this.#oldRefsOf(member), heartbeats.get(name)?.unconfirmed];
    });
    return { evidence, fingerprint: seen.length > 0 ? digest(seen) : '' };
  }

  /** Adds to the evidence of `observe` what depends on the source. */
  completeEvidence(
    { snapshot, moveEvidence = new Map() }: { snapshot: HubSnapshot; moveEvidence?: ReadonlyMap<string, MoveEvidence> },
    source: Source,
    signal?: AbortSignal,
  ): Promise<ReadonlyMap<string, MoveEvidence>> {
    const parts = { snapshot, store: this.reader.store, others: this.#others, clock: this.options.clock };
    return withUnreportedWork(moveEvidence, source, parts, signal);
  }

  #isWaiting(cluster: string): boolean {
    return this.options.clock.elapsed() - (this.#waitingAt.get(cluster) ?? -Infinity) < WAITING_MS;
  }

  #evidenceOf(member: Member, { state: { replayed }, tips }: HubSnapshot): MoveEvidence {
    const { name, move } = member;
    const old = this.#oldRefsOf(member);
    // After a replay, the commit that would be copied is not the report that the decision sees.
    const isCopyable = move && replayed?.get(name) !== 'status';
    return {
      canReadTarget: isCopyable ? this.#others.refsOf(move.to, name) !== undefined : undefined,
      areOldRefsGone:
        old !== undefined && (old.work ?? old.status ?? old.heartbeat) === undefined && !this.#mayGainRefs(member),
      published: tips.get(name)?.stamp?.ledgerCommit,
      isAgentWaiting: move?.to === GATEWAY_REPO && this.#isWaiting(name),
    };
  }

  /** A push that waits for the budget can create a work branch after a listing has shown none. */
  #mayGainRefs({ movedFrom }: Member): boolean {
    if (!movedFrom?.mustClose && !movedFrom?.isConfirmed) return false;
    return movedFrom.repo !== GATEWAY_REPO && this.options.wasWriting(this.#others.open(movedFrom.repo).url);
  }

  #oldRefsOf({ name, movedFrom }: Member): ClusterRefs | undefined {
    return movedFrom && !this.#unfetched.has(name)
      ? this.#others.refsOf(movedFrom.repo, name, movedFrom.sequence)
      : undefined;
  }

  async #fetchReports(members: readonly Member[], signal?: AbortSignal): Promise<void> {
    this.#unfetched = new Set();
    const wanted = members.flatMap((member) => {
      const status = this.#oldRefsOf(member)?.status;
      return status === undefined ? [] : [{ member, status }];
    });
    this.#unpin?.();
    this.#unpin = this.reader.store.pin(wanted.map(({ status }) => status));
    const fetchOne = ({ member, status }: (typeof wanted)[number]): Promise<unknown> =>
      this.#others.fetch(member.movedFrom?.repo, status, signal).catch((error: unknown) => {
        if (!(error instanceof GitError)) throw error;
        // An agent too would replace a report that is damaged or too large.
        return isContentError(error) || this.#unfetched.add(member.name);
      });
    await pMap(wanted, fetchOne, REPOSITORIES_AT_ONCE);
  }

  /** For a `ledger` that was decided from `snapshot`, after `observe`. */
  plan(snapshot: HubSnapshot, ledger: Ledger): MovePlan {
    if (this.#lastPlan?.snapshot === snapshot && this.#lastPlan.ledger === ledger) return this.#lastPlan.plan;
    const plan: PlanDraft = { updates: [], held: new Set(), opened: new Map(), deletions: [] };
    for (const member of ledger.members.values())
      if (member.movedFrom) this.#addSteps(plan, member, member.movedFrom, snapshot);
    for (const [repo, deletions] of groupBy(plan.deletions, ({ member }) => member.movedFrom?.repo))
      plan.updates.push(...this.#deletionsIn(repo, deletions));
    this.#lastPlan = { snapshot, ledger, plan };
    return plan;
  }

  #addSteps(plan: PlanDraft, member: Member, movedFrom: FormerRepo, { state, tips }: HubSnapshot): void {
    const { name, stateRepo } = member;
    const { old, next, isSwitching } = this.#sidesOf(member, state);
    if (isSwitching) for (const byCluster of [this.#waitingAt, this.#copies]) byCluster.delete(name);
    if (!next) return void plan.held.add(name);

    const isAtomic = stateRepo === GATEWAY_REPO;
    const wasOpened = !isSwitching && isOpen(movedFrom, tips.get(name));
    const steps = nextSteps({
      movedFrom,
      old,
      isOpen: wasOpened,
      hasReport: next.status !== undefined,
      mayGainRefs: old !== undefined && this.#mayGainRefs(member),
      hasNewerReport: !wasOpened && isNewerReport(this.reader.store, old?.status, next.status),
      hasCopy: this.#hasCopy(name, next),
      isAtomic,
    });
    if (steps.copiesReport) plan.updates.push(...this.#copyOf(member, old, next));
    if (!steps.mayOpen || (isSwitching && !isAtomic)) plan.held.add(name);
    else if (!wasOpened) plan.opened.set(name, next.work);
    if (!isSwitching) plan.deletions.push(deletionOf(member, old, steps.deletes));
  }

  /** The cluster's refs in its old and its new repository, as far as those can be read. */
  #sidesOf(
    member: Member,
    { refs, outages }: FleetState,
  ): { old?: ClusterRefs; next?: ClusterRefs; isSwitching: boolean } {
    const { name, stateRepo, movedFrom } = member;
    const [routed, isDown] = [refsOfCluster(refs, name), outages.has(name)];
    // In the step that switches a cluster, the fleet was still read from its old repository.
    if (this.reader.access.get(name)?.stateRepo === stateRepo)
      return { old: this.#oldRefsOf(member), next: isDown ? undefined : routed, isSwitching: false };
    const old = isDown && movedFrom?.mustClose ? undefined : routed;
    const next = this.#others.refsOf(stateRepo, name);
    // A report that is left there from earlier may be the newer one. The next read fetches it.
    const isKnown = next?.status === undefined || this.reader.store.hasWholeCommit(next.status);
    return { old, next: isKnown ? next : undefined, isSwitching: true };
  }

  /** A busy agent may always have a newer report than the last copy, so one that this hub has made is good enough. */
  #hasCopy(cluster: string, { status }: ClusterRefs): boolean {
    return status !== undefined && status === this.#copies.get(cluster);
  }

  #copyOf({ name, stateRepo }: Member, old: ClusterRefs | undefined, next: ClusterRefs): MovePlan['updates'] {
    const status = old?.status;
    if (status === undefined) return [];
    const to = stateRepo === GATEWAY_REPO ? status : withoutParents(this.reader.store, status);
    this.#copies.set(name, to);
    return [this.#updateIn(stateRepo, { ref: statusRef(name), from: next.status, to })];
  }

  #deletionsIn(repo: Repo, all: readonly Deletion[]): MovePlan['updates'] {
    const due = all.filter(({ refs, kinds }) => kinds.some((kind) => refs[kind] !== undefined));
    const cleanups = due.filter(({ member }) => member.movedFrom?.isConfirmed && repo !== GATEWAY_REPO);
    // Each step takes others, so that refs which the host will not delete do not hold up the rest.
    const start = Math.floor(this.options.clock.random() * cleanups.length);
    const postponed = new Set([...cleanups.slice(start), ...cleanups.slice(0, start)].slice(CLEANUPS_PER_STEP));
    const deletions = due.filter((each) => !postponed.has(each));
    const url = deletions.find(({ member, kinds }) => member.gatewayUrl && kinds.includes('work'))?.member.gatewayUrl;
    const updates = deletions.flatMap(({ member: { name }, refs, kinds }) =>
      kinds.flatMap((kind) =>
        refs[kind] ? this.#updateIn(repo, { ref: REF_OF[kind](name), from: refs[kind], to: undefined }) : [],
      ),
    );
    return url === undefined ? updates : [...this.#pointerUpdate(repo, url), ...updates];
  }

  #pointerUpdate(repo: Repo, url: string): MovePlan['updates'] {
    const [from, written] = [this.#others.pointerIn(repo), this.#pointers.get(repo)];
    if (written?.url === url && written.commit === from) return [];
    const to = writeGatewayPointer(this.reader.store, { url, previous: undefined, now: this.options.clock.now() });
    this.#pointers.set(repo, { url, commit: to });
    return [this.#updateIn(repo, { ref: GATEWAY_POINTER_REF, from, to })];
  }

  #updateIn(repo: Repo, update: RefUpdate): MovePlan['updates'][number] {
    return repo === GATEWAY_REPO ? update : { ...update, remote: this.#others.open(repo) };
  }
}

const deletionOf = (member: Member, refs: ClusterRefs = {}, kinds: Deletion['kinds'] = []): Deletion => ({
  member,
  refs,
  kinds,
});

function isOpen({ sequence, isConfirmed }: FormerRepo, tip: { stamp?: { sequence: number } } | undefined): boolean {
  return isConfirmed ?? (tip?.stamp !== undefined && tip.stamp.sequence >= sequence);
}
