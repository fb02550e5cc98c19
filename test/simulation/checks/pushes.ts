import { sameJson } from '../../../src/base/json.js';
import { heartbeatRef, statusRef, workRef } from '../../../src/state/refs.js';
import { readReport } from '../../../src/state/status-branch.js';
import type { Fault } from '../history/history.js';
import { SECOND } from '../runtime/scheduler.js';
import type { Site } from '../world/site.js';
import type { World } from '../world/world.js';
import { isAgent } from './journal.js';

/** The heartbeat period, and the pushes that may come on top of the share: the agent's burst, and a commit's results. */
const WITH_TURNS = { periodMs: 80 * SECOND, extra: 3 + 3 };
const WITHOUT_TURNS = { periodMs: 120 * SECOND, extra: 12 + 6 };

/**
 * Checks that an agent makes at most two pushes per heartbeat period, however the health of its workloads changes. The
 * count starts again at each commit, each Job that starts or ends, and each other fault.
 */
export function checkPushes(world: World): void {
  const { turns, flaky, maxRefs } = world.history.setup;
  if (flaky) return;
  const { periodMs, extra } = turns ? WITH_TURNS : WITHOUT_TURNS;
  // A host that takes one ref at a time makes two pushes of a report and its heartbeat.
  const share = maxRefs === 1 ? 3 : 2;
  const { stateRepository: repository, scheduler } = world;

  world.on('site', ({ name }: Site) => {
    let [pushes, shares]: [number[], unknown] = [[], []];
    world.on('fault', (fault: Fault) => fault.do === 'flap' || (pushes = []));
    repository.onRef(({ ref, to, actor }) => {
      if (ref === workRef(name)) pushes = [];
      if (!to || !isAgent(actor) || (ref !== statusRef(name) && ref !== heartbeatRef(name))) return;
      if (ref === statusRef(name)) {
        const works = [...readReport(repository.store, to).works];
        if (works.some(([, { reason }]) => reason === 'Flapping')) world.countOnce('workloads shown as flapping', name);
        const states = works.flatMap(([, { share }]) => (share ? `${share.id} ${share.state}` : []));
        if (!sameJson(states, shares)) [pushes, shares] = [[], states];
      }
      if (pushes.at(-1) !== scheduler.now) pushes.push(scheduler.now);
      const from = pushes.findIndex(
        (at, index) => pushes.length - index > (share * (scheduler.now - at)) / periodMs + extra,
      );
      if (from < 0) return;
      const seconds = Math.round((scheduler.now - pushes[from]) / SECOND);
      world.violate('pushes', `The agent of ${name} has pushed ${pushes.length - from} times in ${seconds} s`);
    });
  });
}
