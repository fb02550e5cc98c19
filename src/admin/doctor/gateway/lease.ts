import { messageOf } from '../../../api/diagnostics.js';
import { connect } from '../../../kube/client.js';
import { LEASES } from '../../../kube/builtin-types.js';
import { LeaseObject } from '../../../kube/lease-object.js';
import { systemClock } from '../../../runtime/clock.js';
import { type Finding, failure, ok, skipped, warning } from '../finding.js';
import type { DoctorFlags } from '../inspection.js';
import { review } from '../rbac.js';

const CHECK = 'gateway.lease';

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
    const { holder } = (await new LeaseObject(kube, lease, 'gitmada-doctor').read()) ?? {};
    if (holder) return ok(CHECK, `${user} may use the Lease ${namespace}/${name}, which ${holder} holds.`);
    return warning(CHECK, `No hub holds the Lease ${namespace}/${name}.`, "Check the hub's log, and its --lease.");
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
