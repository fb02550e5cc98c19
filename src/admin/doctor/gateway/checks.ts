import { anyUsesGateway } from '../../../api/protocol/cluster-access.js';
import { networkFrom } from '../../../fleet/credentials/resolver.js';
import { systemClock } from '../../../runtime/clock.js';
import type { CommitKeys } from '../../../state/trust.js';
import type { Finding } from '../finding.js';
import type { Inspection } from '../inspection.js';
import { checkAddress } from './address.js';
import { checkClusters, checkGatewayBudget, checkSignOfLife } from './hub.js';
import { checkLease } from './lease.js';
import { checkSite } from './site.js';

/** Every check of the gateway, from the hub's end or a site's. There are none in a fleet without one. */
export async function checkGateway(inspection: Inspection, keys: CommitKeys): Promise<Finding[]> {
  const { flags, gateway, work } = inspection;
  const { cluster } = flags;
  const url = cluster === undefined ? inspection.gatewayUrl : gateway?.url;
  if (url === undefined) return [];
  const now = systemClock.now();
  const findings = await checkAddress(url, networkFrom(flags, process.env), now);
  if (cluster === undefined) findings.push(...(await checkHub(inspection, now)));
  else if (gateway && work) findings.push(...(await checkSite({ remote: gateway, cluster, keys, work })));
  return findings;
}

async function checkHub(inspection: Inspection, now: number): Promise<Finding[]> {
  const { flags, source, ledger, moves, stateBranch, main, clustersByRepo } = inspection;
  if (!source || !stateBranch) return [];
  // The branch is created for the first cluster that the gateway serves.
  const isInUse = stateBranch.commit !== undefined || anyUsesGateway(ledger?.members);
  return [
    ...(isInUse ? [checkSignOfLife(stateBranch, now)] : []),
    checkGatewayBudget(source, main.url, clustersByRepo.get(main.url)?.length ?? 0),
    ...checkClusters(source, moves),
    await checkLease(flags),
  ];
}
