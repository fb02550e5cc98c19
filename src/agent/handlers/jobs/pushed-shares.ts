import type { ResourceKey } from '../../../api/kubernetes/identity.js';
import type { ShareReport } from '../../../api/protocol/jobs.js';
import type { Report, WorkReport } from '../../../api/protocol/report.js';
import { type WorkStamp, comparePositions, formatPosition } from '../../../api/protocol/work.js';
import { canonicalJson } from '../../../base/json.js';

/** The share id of each Job in the work commit, by the key of its Work. */
export type ListedShares = ReadonlyMap<ResourceKey, string>;

export const isFinal = (status: ShareReport | undefined): boolean => status !== undefined && status.state !== 'Claimed';

/**
 * Combines a share's status on the status branch with the one that we would report. The status on the branch wins if
 * the share has ended there, or if that status names a Job with another UID. Counts never go down.
 */
export function mergeShareStatus(
  pushed: ShareReport | undefined,
  ours: ShareReport | undefined,
): ShareReport | undefined {
  if (!pushed || !ours) return pushed ?? ours;
  if (isFinal(pushed) || ours.uid !== pushed.uid) return pushed;
  const succeeded = Math.max(pushed.succeeded ?? 0, ours.succeeded ?? 0);
  // A Job that was restored from a backup counts too few successes. Keep the higher count, or the hub would schedule
  // completed work again.
  if (isFinal(ours))
    return /* mutant: higher-count */ succeeded > (ours.succeeded ?? 0) ? { ...ours, succeeded } : ours;
  return {
    ...ours,
    succeeded,
    failed: Math.max(pushed.failed ?? 0, ours.failed ?? 0),
    startTime: pushed.startTime ?? ours.startTime,
  };
}

/**
 * The status of each share on the status branch, as last read or pushed. A Job may start only once its claim (the state
 * `Claimed`, with its UID) is in here, so this class must never hold anything that is not known to have reached the
 * branch.
 */
export class PushedShares {
  #reports: Map<ResourceKey, WorkReport> | undefined;
  #accepted: WorkStamp | undefined;
  #unverifiedClaims = new Map<ResourceKey, ShareReport>();

  /**
   * `onChange` gets the keys of the Works whose share status has changed, or undefined when the branch is first read.
   */
  constructor(private readonly onChange: (keys?: readonly ResourceKey[]) => void = () => undefined) {}

  /** False until the status branch has been read. Until then, any share may already have been claimed. */
  get known(): boolean {
    return this.#reports !== undefined;
  }

  get(key: ResourceKey, id: string): ShareReport | undefined {
    const status = this.#reports?.get(key)?.share;
    return status?.id === id ? status : undefined;
  }

  /**
   * Remembers the claims (records that a Job was started) in a report that lacks our signature, as after a change of
   * the agent's key. Nothing else in that report is trusted. A forged claim can at worst make a share Lost, while
   * ignoring a true one would run a Job twice.
   */
  noteUnverifiedClaims({ works }: Pick<Report, 'works'>): void {
    const claims = [...works].flatMap(([key, { share }]) =>
      share?.uid ? [[key, { id: share.id, uid: share.uid, state: 'Claimed' }] as const] : [],
    );
    this.#unverifiedClaims = new Map(claims);
  }

  unverifiedClaim(key: ResourceKey, id: string): ShareReport | undefined {
    const status = this.#unverifiedClaims.get(key);
    return status?.id === id ? status : undefined;
  }

  /** Replaces the contents with those of the branch's tip. Undefined stands for a missing or unreadable branch. */
  update(tip: Pick<Report, 'accepted' | 'works'> | undefined): void {
    const before = this.#reports;
    const now = (this.#reports = new Map([...(tip?.works ?? [])].filter(([, { share }]) => share)));
    this.#accepted = tip?.accepted;
    if (!before) return this.onChange();
    const differs = (key: ResourceKey): boolean =>
      canonicalJson(before.get(key)?.share) !== canonicalJson(now.get(key)?.share);
    this.onChange([...new Set([...before.keys(), ...now.keys()])].filter(differs));
  }

  /**
   * Merges the pushed statuses into a report, so that pushing it neither drops the status of a share that the work
   * commit lists, nor reverts one to an earlier state. `listed` is undefined while no commit is enforced. Then all
   * pushed statuses are kept.
   */
  mergeInto(report: Report, listed: ListedShares | undefined): Report {
    const pushed = this.#reports ?? new Map<ResourceKey, WorkReport>();
    if (!listed) return { ...report, works: new Map([...report.works, ...pushed]) };
    if (pushed.size === 0 && listed.size === 0) return report;

    // The branch was written from a newer commit than ours. Our report could erase the record that a Job unknown to us
    // has started, or start a share again that has ended and been removed from the report.
    const [theirs, ours] = [this.#accepted, report.accepted];
    if (theirs && ours?.fleetId === theirs.fleetId && comparePositions(theirs, ours) > 0) {
      throw new Error(
        `The status branch already reports on decision ${formatPosition(theirs)}, and this agent has only ${formatPosition(ours)}. ` +
          'Check that no other agent uses the same --cluster name.',
      );
    }
    const works = new Map(report.works);
    for (const [key, id] of listed) {
      const work = works.get(key) ?? pushed.get(key);
      if (work) works.set(key, { ...work, share: mergeShareStatus(this.get(key, id), work.share) });
    }
    return { ...report, works };
  }
}
