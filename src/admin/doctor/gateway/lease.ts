import { messageOf } from '../../../api/diagnostics.js';
import { connect } from '../../../kube/client.js';
import { LEASES } from '../../../kube/builtin-types.js';
import { LeaseObject } from '../../../kube/lease-object.js';
import { type Clock, systemClock } from '../../../runtime/clock.js';
import { type Finding, failure, ok, skipped, warning } from '../finding.js';
import type { DoctorFlags } from '../inspection.js';
import { review } from '../rbac.js';

const CHECK = 'gateway.lease';
/** The active hub renews the Lease every 2 seconds. */
const RENEWAL_WAIT_MS = 8000;
const REREAD_MS = 500;

/** Checks that the hub may use its Lease, and that one holds it. Nothing is written. */
export async function checkLease({ lease, kubeconfig, context }: DoctorFlags): Promise<Finding> {
  if (!lease) {
    const fix = "Run doctor in the hub's pod, or give it the hub's --lease. A single hub needs none.";
    return skipped(CHECK, "The hub's Lease was not checked.", fix);
  }
  const { namespace, name } = lease;
  let kube;
  try {
    kube = connect({ kubeconfig, context, clock: systemClock });
    const user = (await kube.username()) ?? "The hub's user";
    const need = { type: LEASES, name, verbs: ['get', 'create', 'patch'], namespaces: [namespace] };
    const lacking = await review(kube, { ...need, purpose: 'to elect the active replica', neededBy: 'hub' }, user);
    if (lacking) return { ...lacking, check: CHECK };
    return await checkHolder(new LeaseObject(kube, lease, 'gitmada-doctor'), `${namespace}/${name}`, systemClock);
  } catch (error) {
    return failure(
      CHECK,
      messageOf(error),
      "Check --kubeconfig, or that the hub's pod has its ServiceAccount's token.",
    );
  } finally {
    kube?.close();
  }
}

/** A hub that dies leaves its name in the Lease, and clocks may differ, so only a renewal shows that it is alive. */
export async function checkHolder(
  lease: Pick<LeaseObject, 'read'>,
  name: string,
  clock: Pick<Clock, 'elapsed' | 'sleep'>,
): Promise<Finding> {
  const fix = 'Check that a hub is running, its log, and its --lease.';
  const first = await lease.read();
  const end = clock.elapsed() + RENEWAL_WAIT_MS;
  for (let last = first; last?.holder; last = await lease.read()) {
    const held = `${last.holder} holds the Lease ${name}`;
    if (last.version !== first?.version) return ok(CHECK, `${held}, and renews it.`);
    if (clock.elapsed() >= end)
      return warning(CHECK, `${held}, but has not renewed it for ${RENEWAL_WAIT_MS / 1000} s.`, fix);
    await clock.sleep(REREAD_MS);
  }
  return warning(CHECK, `No hub holds the Lease ${name}.`, fix);
}
