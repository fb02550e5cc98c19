import { stringAt } from '../../base/json.js';
import { counter } from '../../kinds/status-fields.js';
import type { AgentWorkReport } from '../apply/results.js';
import { type Cause, MINUTE } from './cause.js';

/** Beyond this, a workload that seems to have recovered is `Unknown`, which does not count towards a failover. */
const UNHEALTHY_MS = MINUTE;

/**
 * A container without a readiness probe is ready from each restart until its next crash. So in a crash loop, better
 * health and more ready pods are reported only once they have lasted. Bad news is never held back.
 */
export class RecoveryHold {
  /** The report from when the workload was last at its worst. */
  #low: AgentWorkReport | undefined;
  #last: AgentWorkReport | undefined;
  #lowCause: string | undefined;
  #betterSince: number | undefined;
  #holdMs = 0;
  #hasRelapsed = false;

  restore(shown: AgentWorkReport): void {
    [this.#low, this.#lowCause] = [shown.share ? undefined : { ...shown, reason: 'PodsNotReady' }, shown.message];
  }

  observe(live: AgentWorkReport, cause: Cause | undefined, now: number): void {
    const [low, last] = [this.#low, this.#last];
    [this.#last, this.#holdMs] = [live, cause?.holdMs ?? 0];
    if (low && isBetter(live, low)) {
      if (this.#betterSince === undefined || (last && isBetter(live, last))) this.#betterSince = now;
      // The lookup that finds the loop may end after the container is back.
      if (live.health === 'Healthy' || now < this.#betterSince + this.#holdMs) return;
    }
    this.#hasRelapsed ||= last?.health === 'Healthy' && live.health !== 'Healthy';
    this.#betterSince = undefined;
    this.#setLow(live, cause?.message);
  }

  #setLow(live: AgentWorkReport, cause: string | undefined): void {
    const low = this.#low;
    const isSamePod = low && cause !== undefined && cause === this.#lowCause && isPodIn(phaseOf(low), live);
    this.#low = live.applied && !live.share ? { ...live, status: isSamePod ? low.status : live.status } : undefined;
    this.#lowCause = cause;
  }

  report(live: AgentWorkReport, cause: Cause | undefined, now: number): AgentWorkReport {
    const low = this.#low;
    if (!low || !cause) return live;
    if (this.#betterSince === undefined) return low;
    const lastedMs = now - this.#betterSince;
    if (/* mutant: holds-recovery */ lastedMs >= this.#holdMs) return live;
    if (live.health !== 'Healthy') return { ...live, status: low.status };
    // One ordinary restart must not count towards a failover.
    const isLoop = !cause.isFirstExit || this.#hasRelapsed;
    return isLoop && lastedMs < UNHEALTHY_MS ? low : { ...low, health: 'Unknown' };
  }

  changesAt(now: number): number {
    const since = this.#betterSince ?? Infinity;
    const steps = [Math.min(UNHEALTHY_MS, this.#holdMs), this.#holdMs].map((ms) => since + ms);
    return steps.find((time) => time > now) ?? Infinity;
  }
}

function isBetter(live: AgentWorkReport, low: AgentWorkReport): boolean {
  if (!live.applied || live.wanted !== low.wanted || low.health === 'Healthy') return false;
  return live.health === 'Healthy' || readyPods(live) > readyPods(low);
}

const readyPods = ({ status }: AgentWorkReport): number =>
  counter(status, 'readyReplicas') + counter(status, 'numberReady');

const phaseOf = ({ status }: AgentWorkReport): string | undefined => stringAt(status, 'phase');

/** A bare Pod's whole status is reported, with restart counts and back-offs that change while the cause does not. */
function isPodIn(phase: string | undefined, live: AgentWorkReport): boolean {
  return live.status?.containerStatuses !== undefined && phaseOf(live) === phase;
}
