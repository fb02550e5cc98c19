import { isCauseReason } from '../../../src/api/protocol/cause-reasons.js';
import type { WorkReport, WorkReports } from '../../../src/api/protocol/report.js';
import { statusRef } from '../../../src/state/refs.js';
import { readReport } from '../../../src/state/status-branch.js';
import type { Fault } from '../history/history.js';
import { PRIVATE_TEXT, type Trouble } from '../model/deployment-pods.js';
import { MINUTE, SECOND } from '../runtime/scheduler.js';
import type { Site } from '../world/site.js';
import type { World } from '../world/world.js';
import { isAgent } from './journal.js';

/** By their text, because a Deployment that has passed its deadline keeps that reason. */
export const TEXT_OF: Record<Trouble, string> = {
  Image: 'Cannot pull the image',
  Probe: 'fails its readiness probe',
  Crash: 'keeps crashing with exit code 3',
};

const HARMLESS: readonly Fault['do'][] = ['flap', 'crash', 'terminate'];
/** The other faults may strike at any later time, or bring back an old object or report. */
const PASSING: readonly Fault['do'][] = [
  'make-unhealthy',
  'make-healthy',
  'partition',
  'freeze',
  'drift',
  'host-outage',
];

/**
 * Checks that a reported cause is one that the workload has had, and that its report does not change while the cause
 * lasts, not across a restart either. `TargetCheck` checks that the cause is there in the end.
 */
export function checkCauses(world: World): void {
  const { flaky, slow } = world.history.setup;
  const { branches, scheduler } = world;
  let calmFrom = flaky || slow ? Infinity : 0;
  world.on('fault', (fault: Fault) => {
    if (HARMLESS.includes(fault.do)) return;
    const ms = PASSING.includes(fault.do) ? ('seconds' in fault ? fault.seconds * SECOND : 0) + MINUTE : Infinity;
    calmFrom = Math.max(calmFrom, scheduler.now + ms);
  });

  world.on('site', (site: Site) => {
    let shown: { works: WorkReports; at: number } | undefined;
    branches.onServed(({ ref, to, actor }) => {
      if (ref !== statusRef(site.name)) return;
      const earlier = shown;
      shown = to && isAgent(actor) ? { works: readReport(branches.store, to).works, at: scheduler.now } : undefined;
      for (const [key, now] of shown?.works ?? []) {
        checkTruth(world, site, causeOf(key, shown.works), now);
        const before = earlier?.works.get(key);
        if (!before || earlier.at < calmFrom || !now.applied || !lasts(site, key, before, now, earlier.at)) continue;
        // Passing the deadline puts a sentence before the cause.
        if (!now.message?.endsWith(before.message) || before.health !== now.health)
          world.violate(
            'pushes',
            `${key} on ${site.name} went from "${before.message}" to ${now.health} "${now.message}", though its cause is the same`,
          );
      }
    });
  });
}

/** An object that waits quotes the cause of the last object in its chain of dependencies. */
function causeOf(key: string, works: WorkReports): string {
  const next = works.get(key)?.waitsFor;
  return next === undefined ? key : causeOf(next, works);
}

function checkTruth(world: World, site: Site, key: string, { reason, message = '' }: WorkReport): void {
  if (message.includes(PRIVATE_TEXT)) world.violate('secrets', `The report of ${key} quotes a pod: ${message}`);
  const trouble = (Object.keys(TEXT_OF) as Trouble[]).find((each) => message.includes(TEXT_OF[each]));
  // A wrong clock, or controllers that stall, can make any pod seem stuck.
  if (!trouble && (!isCauseReason(reason) || reason === 'PodsStuck')) return;
  world.countOnce(trouble === 'Crash' ? 'crash loops reported' : 'other causes reported', key);
  const troubles = [...(site.model.troublesSeen.get(key) ?? [])];
  if (!troubles.includes(trouble))
    world.violate('status', `${key} on ${site.name} is shown with "${message}", but has only had [${troubles}]`);
}

/** Whether `before` named a cause that has been true ever since it was pushed. */
function lasts(site: Site, key: string, before: WorkReport, now: WorkReport, since: number): boolean {
  if (before.share) return before.share.id === now.share?.id && before.message?.includes('exit code');
  const deployment = site.model.get(key);
  if (before.work !== now.work || now.reason === 'Flapping' || deployment?.kind !== 'Deployment') return false;
  const loop = site.crashLoops.get(key);
  if (before.reason === 'CrashLoopBackOff') return loop !== undefined && loop <= since;
  return Boolean(before.message?.includes(`${TEXT_OF.Image} ${imageOf(deployment)}.`));
}

const imageOf = (deployment): string => deployment.spec.template.spec.containers[0].image;
