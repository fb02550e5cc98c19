import { createHash } from 'node:crypto';
import { EventEmitter } from 'node:events';
import { STATE_REF } from '../../../src/state/refs.js';
import type { Allowance } from '../allowances.js';
import type { History, Home } from '../history/history.js';
import { helm } from '../loading/helm.js';
import { MemoryRepository, type RefChange } from '../model/repository.js';
import type { Milestone, Violation } from '../outcome.js';
import { Random } from '../runtime/random.js';
import { Scheduler } from '../runtime/scheduler.js';
import { Branches } from './branches.js';
import { startHub } from './daemons.js';
import { Ingress } from './gateway/ingress.js';
import { enforceRules } from './host-rules.js';
import type { Host } from './host.js';
import { Site } from './site.js';
import { STATE_REPO } from './source-files.js';
import { needsKeys } from './source.js';
import { User } from './user.js';

type Outage = 'refuse' | 'hang' | 'host-down' | 'rate-limit';

/** The messages of programming errors. The daemons would log these and keep running, so the logs are searched. */
const BUG = /Cannot (read|set) properties|is not (a function|iterable|defined)|Maximum call stack|Invalid time value/;

/** pino prints an Error's message, fields and cause, so the checks on logs must see them too. */
const withErrors = (_: string, value: unknown) =>
  value instanceof Error ? { ...value, message: value.message, cause: value.cause } : value;

/**
 * The simulated system: hubs, agents, repositories and clusters in one process. It emits these events for the checks:
 * - `site` (site): a cluster was created;
 * - `log` (text): a daemon logged a line;
 * - `cluster-reset` (site): a cluster was wiped or restored;
 * - `unfit-agent` (pod, flaw): an agent was added that cannot manage its cluster;
 * - `saving` (pod, site): an agent is writing to its state directory;
 * - `gone` (host): a daemon's process has ended;
 * - `pushing` (host, updates): a daemon is sending a push to the source's repository;
 * - `pushed` (host, updates): that push has landed;
 * - `push-answered` (process, updates): its sender has learned that it landed;
 * - `fault` (fault): a fault was injected;
 * - `rewind` (refs): these refs were rewound or deleted;
 * - `step-spanned-load` (hub): one step of a hub lasted from before a long load of the source until after it;
 * - `deciding` (commit, listings, replica): a hub is pushing this ledger commit, after these listings of the status refs;
 * - `status` (shown, decision): the status was read again.
 */
export class World extends EventEmitter {
  readonly scheduler = new Scheduler();
  readonly repository = new MemoryRepository();
  /** Has the branches of the clusters that use no gateway. It is `repository`, unless the fleet has a state repository. */
  readonly stateRepository: MemoryRepository;
  readonly branches: Branches;
  readonly ingress: Ingress | undefined;
  readonly user = new User(this);
  readonly sites = new Map<string, Site>();
  readonly hubs: Host[];
  readonly hasSecrets: boolean;
  readonly reached = new Map<Milestone, number>();
  faulty = true;
  /** When the faults stopped. */
  calmSince = Infinity;
  /** When anything but a heartbeat or a Lease last changed. */
  lastChangeAt = 0;
  /** A hub has reported that it cannot create or recover a ledger until the source is fixed. */
  isHubStuck = false;
  /** The current outage of a git host. */
  outage: { readonly how: Outage; readonly until: number } | undefined;
  /** The trace text that the next step waits for. It is cleared when the text appears. */
  cue: string | undefined;
  violation: Violation | undefined;
  readonly #counted = new Set<string>();
  readonly #digest = createHash('sha1');

  constructor(
    readonly history: History,
    private readonly onTrace?: (line: string) => void,
  ) {
    super();
    this.setMaxListeners(0);
    const { setup, apps } = history;
    this.hasSecrets = apps.some(needsKeys);
    const renderTimes = new Random(history.seed, 'renders');
    const takeTime = () =>
      new Promise<void>((done) => this.scheduler.after(renderTimes.pick([300, 300, 20_000]), done));
    Object.assign(helm, { draws: 0, takeTime });
    this.stateRepository = setup.stateRepo ? new MemoryRepository(STATE_REPO, this.repository.store) : this.repository;
    for (const repository of this.repositories) {
      enforceRules(this, repository);
      repository.onRef((change) => this.#noteRef(change));
    }
    this.branches = new Branches(this);
    this.ingress = setup.gateway && new Ingress(this);
    this.hubs = (setup.twoHubs ? [1, 2] : [1]).map((number) => startHub(this, `hub-${number}`));
  }

  get repositories(): MemoryRepository[] {
    return [...new Set([this.repository, this.stateRepository])];
  }

  get hosts(): Host[] {
    return [...this.hubs, ...[...this.sites.values()].flatMap(({ pods }) => pods)];
  }

  get isSigned(): boolean {
    return Boolean(this.history.setup.signed || this.history.setup.gateway);
  }

  outageOf(repository: MemoryRepository): Outage | undefined {
    const { how, until = 0 } = this.outage ?? {};
    const stopsBranches = how === 'refuse' || how === 'hang';
    const isHit = repository === this.stateRepository && stopsBranches;
    return until > this.scheduler.now && (isHit || (this.ingress && repository === this.repository)) ? how : undefined;
  }

  #noteRef({ ref, to, actor }: RefChange): void {
    this.note(`${actor} moves ${ref} to ${to?.slice(0, 8) ?? 'nothing'}`);
    // The state branch also moves for a sign of life. `Branches` notices when its files change.
    if (ref.startsWith('refs/heads/') && ref !== STATE_REF) this.lastChangeAt = this.scheduler.now;
  }

  /** A hash of the whole trace. It can be taken only once. */
  digest(): string {
    return this.#digest.update(String(this.scheduler.events)).digest('hex').slice(0, 16);
  }

  /** Creates a cluster and starts its agents, the first time that the source names the cluster. */
  ensureSite(name: string, home: Home): void {
    if (this.sites.has(name)) return;
    const site = new Site(this, name, home);
    this.sites.set(name, site);
    this.emit('site', site);
  }

  note(text: string): void {
    const line = `${(this.scheduler.now / 1000).toFixed(3).padStart(9)} ${text}`;
    if (this.cue && text.includes(this.cue)) this.cue = undefined;
    this.#digest.update(line);
    this.onTrace?.(line);
  }

  log(who: string, parts: unknown[]): void {
    const text = parts.map((part) => (typeof part === 'string' ? part : JSON.stringify(part, withErrors))).join(' ');
    this.note(`${who} logs ${text}`);
    if (BUG.test(text)) this.violate('crash', `${who} logged: ${text}`);
    this.emit('log', text);
    if (text.includes('now leading')) this.emit('leading', who);
  }

  count(milestone: Milestone): void {
    this.reached.set(milestone, (this.reached.get(milestone) ?? 0) + 1);
  }

  /** Counts a milestone once for each `about`, for checks that see the same situation repeatedly. */
  countOnce(milestone: Milestone, about: string): void {
    if (!this.#counted.has(`${milestone} ${about}`)) this.count(milestone);
    this.#counted.add(`${milestone} ${about}`);
  }

  /** Records that a check accepted something only because of an allowance. */
  allow(allowance: Allowance, about: string): true {
    if (!this.reached.has(`allowed: ${allowance}`)) this.note(`ALLOWED ${allowance}: ${about}`);
    this.countOnce(`allowed: ${allowance}`, about);
    return true;
  }

  /** Records a violation. The first violation ends the run. */
  violate(invariant: Violation['invariant'], message: string): void {
    if (this.violation) return;
    this.note(`VIOLATION ${message}`);
    this.violation = { invariant, message, seconds: Math.round(this.scheduler.now / 1000) };
  }
}
