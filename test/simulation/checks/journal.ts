import { EventEmitter } from 'node:events';
import { type ResourceKey, keyOfManifest } from '../../../src/api/kubernetes/identity.js';
import type { LedgerPosition, Work } from '../../../src/api/protocol/work.js';
import { ensure } from '../../../src/base/collections.js';
import { parseTrailers } from '../../../src/git/objects/trailers.js';
import { listFiles } from '../../../src/git/trees.js';
import { LEDGER_REF, WORK_REFS, workRef } from '../../../src/state/refs.js';
import { storedWork } from '../../../src/state/work-file.js';
import type { Write } from '../model/cluster.js';
import type { RefChange } from '../model/repository.js';
import type { Site } from '../world/site.js';
import type { Approval, Source } from '../world/source.js';
import type { World } from '../world/world.js';
import { FALLBACK_LOCK, StoredStamps, isFallback, isLock } from './stamps.js';

/** A ledger commit. The checks read only its trailers, so that they do not depend on what the hub decided. */
export interface Decision extends LedgerPosition {
  /** The position among all decisions that hubs have pushed, including those that a restore has undone. */
  readonly index: number;
  readonly commit: string;
  readonly parent: Decision | undefined;
  readonly source: Source;
  readonly isRecovery: boolean;
  /** The approvals that are new in this decision's source. */
  readonly granting: readonly Approval[];
  readonly spent: ReadonlySet<string>;
  /** For each cluster, the index of the decision in which it last joined. */
  readonly joined: ReadonlyMap<string, number>;
}

/** A commit on a cluster's work branch. */
export interface Release {
  readonly cluster: string;
  readonly decision: Decision;
  /** The commit that this one replaced on the branch. */
  readonly previous: Release | undefined;
  readonly works: ReadonlyMap<ResourceKey, Work & { id: string }>;
}

export interface Acceptance {
  readonly release: Release;
  readonly at: number;
}

export const isAgent = (actor: string) => /^[a-z]-\d$/.test(actor);
export const isHub = (actor: string) => actor.startsWith('hub');
export const isAfter = (a: LedgerPosition, b: LedgerPosition) =>
  a.epoch > b.epoch || (a.epoch === b.epoch && a.sequence > b.sequence);
export const formatPosition = ({ epoch, sequence }: LedgerPosition) => `${epoch}.${sequence}`;

const parsedWorks = new Map<string, Work & { id: string }>();

/**
 * Records and traces what happened, as the git and API servers saw it. The checks listen to its events: `decision`,
 * `release` (with the previous release), `acceptance` (with the site), `stamp` and `write` (with the site).
 */
export class Journal extends EventEmitter {
  readonly decisions: Decision[] = [];
  readonly releases: Release[] = [];
  /** The work commits that each cluster's agent has accepted, oldest first. */
  readonly acceptances = new Map<string, Acceptance[]>();
  readonly #stamps = new StoredStamps();
  readonly #byCommit = new Map<string, Release>();

  constructor(private readonly world: World) {
    super();
    this.setMaxListeners(0);
    world.repository.onRef((change) => change.ref === LEDGER_REF && this.#onRef(change));
    world.branches.onRef((change) => this.#onRef(change));
    world.on('site', (site: Site) => site.model.onWrite((write) => this.#onWrite(site, write)));
  }

  decisionAt(commit: string | undefined): Decision | undefined {
    return this.decisions.findLast((decision) => decision.commit === commit);
  }

  /** The decisions from `from` to `to`, both included. Undefined if the ledger was rewound in between. */
  path(from: Decision, to: Decision): Decision[] | undefined {
    const path = [];
    for (let each = to; each && each.index >= from.index; each = each.parent) path.unshift(each);
    return path[0] === from ? path : undefined;
  }

  /** The last work commit that a hub pushed for a cluster. */
  lastRelease(cluster: string): Release | undefined {
    return this.releases.findLast((release) => release.cluster === cluster);
  }

  /** The earlier decisions that are not ancestors of this one, because the ledger was lost or rewound in between. */
  undoneBefore(decision: Decision): Decision[] {
    const lineage = new Set<Decision>();
    for (let each = decision; each; each = each.parent) lineage.add(each);
    return this.decisions.slice(0, decision.index).filter((each) => !lineage.has(each));
  }

  /** The decision that the ledger's ref points to. */
  get current(): Decision | undefined {
    return this.decisionAt(this.world.repository.refs.get(LEDGER_REF));
  }

  #onRef({ ref, from, to, actor }: RefChange): void {
    // A gateway's hub puts back the work commits that a restore took from the host.
    if (!isHub(actor) || !to || this.#byCommit.has(to)) return;
    if (ref === LEDGER_REF) this.#onDecision(to, this.decisionAt(from), actor);
    if (ref.startsWith(WORK_REFS)) this.#onRelease(ref.slice(WORK_REFS.length), to, this.#byCommit.get(from));
  }

  #onDecision(commit: string, parent: Decision | undefined, hub: string): void {
    const { world } = this;
    const trailers = parseTrailers(world.repository.store.readCommit(commit).message);
    const source = world.user.sources.get(trailers.get('Gitmada-Source'));
    const [epoch, sequence] = ['Gitmada-Epoch', 'Gitmada-Sequence'].map((name) => Number(trailers.get(name)));
    const index = this.decisions.length;
    const isRecovery = epoch > (parent?.epoch ?? 1);
    const decision = {
      ...{ index, commit, parent, source, epoch, sequence, isRecovery },
      granting: isRecovery ? [] : source.approvals.filter(({ name }) => !parent?.spent.has(name)),
      spent: new Set([...(parent?.spent ?? []), ...source.approvals.map(({ name }) => name)]),
      joined: new Map(source.clusters.map((name) => [name, isRecovery ? index : (parent?.joined.get(name) ?? index)])),
    };
    this.decisions.push(decision);
    world.count('decisions');
    if (hub === 'hub-2') world.count('decisions by a second hub');
    if (isRecovery) world.count('ledgers recovered');
    this.emit('decision', decision);
  }

  #onRelease(cluster: string, commit: string, previous: Release | undefined): void {
    const { store } = this.world.branches;
    const { tree, message } = store.readCommit(commit);
    const decision = this.decisionAt(parseTrailers(message).get('Gitmada-Ledger'));
    if (!decision)
      return this.world.violate(
        'sequences',
        `The work branch of ${cluster} names a ledger commit that was never pushed`,
      );
    if (parsedWorks.size > 20_000) parsedWorks.clear();
    const works = listFiles(store, tree)
      .filter(({ path }) => path.startsWith('works/'))
      .map(({ oid }) =>
        ensure(parsedWorks, oid, () => ({ ...storedWork(oid, store.readBlob(oid).toString()).work, id: oid })),
      );
    const release = {
      cluster,
      decision,
      previous,
      works: new Map(works.map((work) => [keyOfManifest(work.manifest), work])),
    };
    this.#byCommit.set(commit, release);
    // The cluster has moved, and has a later commit in its new place. Its agent may still accept this one.
    if (this.world.branches.refs.get(workRef(cluster)) !== commit)
      return void this.releases.splice(this.releases.indexOf(this.lastRelease(cluster)), 0, release);
    this.releases.push(release);
    const shown = works.map(({ manifest, share }) =>
      [manifest.metadata.name, ...Object.values(share ?? {})].join(' ').trim(),
    );
    this.world.note(`  decision ${formatPosition(decision)} gives ${cluster}: ${shown.join(', ')}`);
    this.emit('release', release, previous);
  }

  #onWrite(site: Site, write: Write): void {
    const { world } = this;
    const { actor, verb, key, before, after } = write;
    if (key === FALLBACK_LOCK) world.count('writes of the fallback lock');
    if (isFallback(key)) world.count(after ? 'writes of the fallback records' : 'fallback records moved back');
    if (isLock(key)) {
      const holder = after?.spec.holderIdentity;
      if (actor.endsWith('-2') && before && holder && before.spec.holderIdentity !== holder)
        world.count('Leases taken by a second pod');
      return;
    }
    world.note(`${actor} in ${site.name}: ${verb} ${key}${after ? '' : ', now gone'}`);
    world.lastChangeAt = world.scheduler.now;
    const stamps = this.#stamps.changedBy(write, site);
    if (stamps) this.emit('stamp', stamps, write, site);
    if (stamps?.isAcceptance) this.#onAcceptance(site, stamps.is.ledgerCommit);
    if (!isFallback(key)) this.emit('write', write, site);
  }

  #onAcceptance(site: Site, ledgerCommit: string): void {
    const release = this.releases.findLast(
      (each) => each.cluster === site.name && each.decision.commit === ledgerCommit,
    );
    if (!release) return this.world.violate('sequences', `${site.name} accepted a commit that no hub pushed for it`);
    const acceptance = { release, at: this.world.scheduler.now };
    ensure(this.acceptances, site.name, () => []).push(acceptance);
    this.emit('acceptance', acceptance, site);
  }
}
