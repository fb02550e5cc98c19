import type { RefUpdate } from '../../../../src/git/remote.js';
import { STATE_REF, WORK_REFS } from '../../../../src/state/refs.js';
import { MINUTE } from '../../runtime/scheduler.js';
import type { Replica } from '../../world/gateway/ingress.js';
import type { Host } from '../../world/host.js';
import type { Site } from '../../world/site.js';
import type { World } from '../../world/world.js';
import type { Journal } from '../journal.js';
import type { ShownStatus } from '../status.js';

/** Counts the situations of a gateway that no one check is about. */
export function countGatewayMilestones(world: World, journal: Journal): void {
  const { branches, ingress } = world;
  const sharesOn = (cluster: string) =>
    [...(journal.lastRelease(cluster)?.works.values() ?? [])].flatMap(({ share }) => share ?? []);

  world.count('histories with a gateway');
  world.on('pushed', ({ name }: Host, updates: readonly RefUpdate[]) => {
    if (!updates.some(({ ref }) => ref === STATE_REF)) return;
    if (ingress.hasTwoActiveHubs && name !== ingress.holder?.host.name) world.count('pushes by a second active hub');
  });
  world.on('acknowledged', (replica: Replica) => {
    if (ingress.hasTwoActiveHubs && replica !== ingress.holder) world.count('reports taken by a second active hub');
  });
  world.on('hub-elected', () => {
    if ([...world.sites.keys()].flatMap(sharesOn).some(({ phase, withdraw }) => withdraw && phase !== 'Closed'))
      world.count('changes of leader during a Job handover');
  });
  world.on('status', ({ fleet }: ShownStatus) => {
    const members = [...fleet.ledger.members.values()];
    const served = members.filter(({ name }) => branches.isOnGateway(name));
    if (served.length > 0 && members.some(({ stateRepo }) => stateRepo !== served[0].stateRepo))
      world.countOnce('fleets partly on the gateway', '');
    for (const { name, liveness } of served)
      if (liveness === 'Silent') world.countOnce('clusters that fell silent at the gateway', name);
  });
  world.on('rewind', (refs: string[]) => refs.includes(STATE_REF) && world.count('state branches lost or restored'));

  const wasOnGateway = new Map<string, boolean>();
  const resetAt = new Map<string, number>();
  const movedAt = new Map<string, number>();
  const countIfClose = (name: string) =>
    Math.abs(resetAt.get(name) - movedAt.get(name)) < MINUTE && world.countOnce('moves of a wiped cluster', name);
  world.on('cluster-reset', ({ name }: Site) => (resetAt.set(name, world.scheduler.now), countIfClose(name)));
  branches.onRef(({ ref, to }) => {
    if (!to || !ref.startsWith(WORK_REFS) || to !== branches.refs.get(ref)) return;
    const name = ref.slice(WORK_REFS.length);
    const [was, is] = [wasOnGateway.get(name), branches.isOnGateway(name)];
    wasOnGateway.set(name, is);
    if (was === undefined || was === is) return;
    world.count(is ? 'moves to the gateway' : 'moves from the gateway');
    if (sharesOn(name).some(({ phase }) => phase !== 'Closed')) world.count('moves with an open share');
    movedAt.set(name, world.scheduler.now);
    countIfClose(name);
  });
}
