import type { ResourceKey } from '../../../api/kubernetes/identity.js';
import type { ShareReport } from '../../../api/protocol/jobs.js';
import type { Report, WorkReport } from '../../../api/protocol/report.js';
import { type WorkStamp, comparePositions } from '../../../api/protocol/work.js';
import { canonicalJson } from '../../../base/json.js';
import { formatPosition } from '../../acceptance.js';

/** The id of the share that each listed Job holds, by the key of its Work. */
export type ListedShares = ReadonlyMap<ResourceKey, string>;

export const isFinal = (slot: ShareReport | undefined): boolean => slot !== undefined && slot.state !== 'Claimed';

/** One share's slot, given what the status branch says and what we would say. Whoever pushed first has won. */
export function mergeShareStatus(
  pushed: ShareReport | undefined,
  ours: ShareReport | undefined,
): ShareReport | undefined {
  if (!pushed || !ours) return pushed ?? ours;
  if (isFinal(pushed) || ours.uid !== pushed.uid) return pushed;
  const succeeded = Math.max(pushed.succeeded ?? 0, ours.succeeded ?? 0);
  // A Job that came back with a backup counts fewer than have succeeded, and the rest would be asked for again.
  if (isFinal(ours))
    return /* mutant: higher-count */ succeeded > (ours.succeeded ?? 0) ? { ...ours, succeeded } : ours;
  return {
    ...ours,
    succeeded,
    failed: Math.max(pushed.failed ?? 0, ours.failed ?? 0),
    startTime: pushed.startTime ?? ours.startTime,
  };
}

/** The slots on the status branch, as last read or pushed. Nothing enters here that is not known to have been there. */
export class PushedShares {
  #reports: Map<ResourceKey, WorkReport> | undefined;
  #accepted: WorkStamp | undefined;
  #hearsay = new Map<ResourceKey, ShareReport>();

  /** `onChange` gets the keys of Works, or nothing on the first reading. */
  constructor(private readonly onChange: (keys?: readonly ResourceKey[]) => void = () => undefined) {}

  /** Until the branch has been read, any share may have been claimed. */
  get known(): boolean {
    return this.#reports !== undefined;
  }

  get(key: ResourceKey, id: string): ShareReport | undefined {
    const slot = this.#reports?.get(key)?.share;
    return slot?.id === id ? slot : undefined;
  }

  /**
   * Notes the claims in a report that we did not sign, as an earlier agent with another key leaves. Nothing more of it
   * is believed. The worst that a forged claim can do is make a share Lost; passing over a true one would repeat it.
   */
  noteUnverifiedClaims({ works }: Pick<Report, 'works'>): void {
    const claims = [...works].flatMap(([key, { share }]) =>
      share?.uid ? [[key, { id: share.id, uid: share.uid, state: 'Claimed' }] as const] : [],
    );
    this.#hearsay = new Map(claims);
  }

  unverifiedClaim(key: ResourceKey, id: string): ShareReport | undefined {
    const slot = this.#hearsay.get(key);
    return slot?.id === id ? slot : undefined;
  }

  /** Takes in the branch's tip. Undefined stands for no branch, or one that cannot be read. */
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
   * The report that may follow the tip: it drops no slot and moves none backwards. Without `listed`, no commit is in
   * force, so nothing shows that any Work has gone.
   */
  mergeInto(report: Report, listed: ListedShares | undefined): Report {
    const pushed = this.#reports ?? new Map<ResourceKey, WorkReport>();
    if (!listed) return { ...report, works: new Map([...report.works, ...pushed]) };
    if (pushed.size === 0 && listed.size === 0) return report;

    // We would drop the claims on shares that we have not heard of, and might claim one whose slot has been cleared.
    const [theirs, ours] = [this.#accepted, report.accepted];
    if (theirs && ours?.fleetId === theirs.fleetId && comparePositions(theirs, ours) > 0) {
      throw new Error(
        `The status branch answers decision ${formatPosition(theirs)}, and this agent has only ${formatPosition(ours)}. ` +
          'Check that no other agent uses this cluster name.',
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
