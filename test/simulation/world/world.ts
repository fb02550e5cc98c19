import { createHash } from 'node:crypto';
import { EventEmitter } from 'node:events';
import type { Allowance } from '../allowances.js';
import type { History } from '../history/history.js';
import { MemoryRepository } from '../model/repository.js';
import type { Milestone, Violation } from '../outcome.js';
import { Scheduler } from '../runtime/scheduler.js';
import { startHub } from './daemons.js';
import { enforceRules } from './host-rules.js';
import type { Host } from './host.js';
import { Site } from './site.js';
import { STATE_REPO } from './source-files.js';
import { User } from './user.js';

/** Messages of faults in the program itself, which the daemons' loops would log and outlive. */
const BUG = /Cannot (read|set) properties|is not (a function|iterable|defined)|Maximum call stack|Invalid time value/;

/** pino prints an Error's message, fields and cause, so the checks on logs must see them too. */
const withErrors = (_: string, value: unknown) =>
  value instanceof Error ? { ...value, message: value.message, cause: value.cause } : value;

/**
 * Hubs, agents, repositories and clusters in one process. Besides listening to the models, checks can hear of:
 * - `site` (site): a cluster has come to be;
 * - `log` (text): a daemon has logged something;
 * - `cluster-reset` (site): it was wiped or restored;
 * - `fault` (fault): it has been brought about;
 * - `rewind` (refs): these refs were set back or lost;
 * - `deciding` (commit, listings): a hub sends this ledger commit, after these last listings of the status refs;
 * - `status` (shown, decision): the status has been read again.
 */
export class World extends EventEmitter {
  readonly scheduler = new Scheduler();
  readonly repository = new MemoryRepository();
  /** The same one, unless the fleet has a state repository. */
  readonly stateRepository: MemoryRepository;
  readonly user = new User(this);
  readonly sites = new Map<string, Site>();
  readonly hubs: Host[];
  readonly hasSecrets: boolean;
  readonly reached = new Map<Milestone, number>();
  faulty = true;
  /** When anything but a heartbeat or a Lease last changed. */
  stirredAt = 0;
  /** A hub has said that it can begin or recover no ledger until the source is mended. */
  isHubStuck = false;
  /** The state repository takes no pushes until then. */
  outage: { readonly how: 'refuse' | 'hang'; readonly until: number } | undefined;
  /** What the next step waits for, until the trace has shown it. */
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
    this.hasSecrets = apps.some(({ kind }) => kind === 'Secret');
    this.stateRepository = setup.stateRepo ? new MemoryRepository(STATE_REPO) : this.repository;
    for (const repository of this.repositories) enforceRules(this, repository);
    this.hubs = (setup.twoHubs ? [1, 2] : [1]).map((number) => startHub(this, `hub-${number}`));
  }

  get repositories(): MemoryRepository[] {
    return [...new Set([this.repository, this.stateRepository])];
  }

  get hosts(): Host[] {
    return [...this.hubs, ...[...this.sites.values()].flatMap(({ pods }) => pods)];
  }

  outageOf(repository: MemoryRepository): 'refuse' | 'hang' | undefined {
    return repository === this.stateRepository && this.outage?.until > this.scheduler.now ? this.outage.how : undefined;
  }

  /** Of the whole trace. Call it once. */
  digest(): string {
    return this.#digest.update(String(this.scheduler.events)).digest('hex').slice(0, 16);
  }

  /** A cluster and its agent are there from when it first joins. */
  provide(name: string): void {
    if (this.sites.has(name)) return;
    const site = new Site(this, name);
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
  }

  count(milestone: Milestone): void {
    this.reached.set(milestone, (this.reached.get(milestone) ?? 0) + 1);
  }

  /** For what a check comes across again each time that it looks. */
  countOnce(milestone: Milestone, about: string): void {
    if (!this.#counted.has(`${milestone} ${about}`)) this.count(milestone);
    this.#counted.add(`${milestone} ${about}`);
  }

  /** Records that a check has let something pass. */
  allow(allowance: Allowance, about: string): true {
    if (!this.reached.has(`allowed: ${allowance}`)) this.note(`ALLOWED ${allowance}: ${about}`);
    this.countOnce(`allowed: ${allowance}`, about);
    return true;
  }

  /** The first one ends the run. */
  violate(promise: Violation['promise'], message: string): void {
    if (this.violation) return;
    this.note(`VIOLATION ${message}`);
    this.violation = { promise, message, seconds: Math.round(this.scheduler.now / 1000) };
  }
}
