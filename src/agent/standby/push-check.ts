import { ObjectStore } from '../../git/object-store.js';
import type { Oid } from '../../git/objects/codec.js';
import type { RefUpdate } from '../../git/remote.js';
import { asFastForward } from '../../state/commits.js';
import { writeHeartbeat } from '../../state/heartbeat.js';
import { isCommitterRefusal, isStaleRefusal, withNextStep } from '../../state/push-refusals.js';
import { heartbeatRef, statusRef } from '../../state/refs.js';
import { signingStore } from '../../state/trust.js';
import type { AgentOptions } from '../options.js';

/** How git words a failed compare-and-swap on a ref that does not exist. */
const NO_SUCH_REF = /unable to resolve reference|reference does not exist/;

/**
 * Throws unless the git host takes this agent's pushes. No ref moves: the check pushes a signed heartbeat with the work
 * commit as the expected old value, which the heartbeat ref never has. Git compares that value last, after the host has
 * checked the credential and run its hooks. So if the push fails only there, a real one would have landed. A gateway
 * has no heartbeat ref, so there the check goes to the status branch.
 */
export async function checkPushAccess(
  options: Pick<AgentOptions, 'remote' | 'cluster' | 'clock' | 'keys'>,
  workCommit: Oid,
  signal: AbortSignal,
): Promise<void> {
  const { remote, cluster, clock, keys } = options;
  const ref = remote.gateway ? statusRef(cluster) : heartbeatRef(cluster);
  /** Returns the host's reason if it objects to anything but the old value. */
  const objectionTo = async (update: RefUpdate, store: ObjectStore): Promise<string | undefined> => {
    const result = (await remote.push(store, { updates: [update] }, signal)).get(ref);
    if (!result || result.ok || isStaleRefusal(result.reason) || NO_SUCH_REF.test(result.reason)) return undefined;
    return result.reason;
  };

  const signed = signingStore(keys);
  const update = { ref, from: workCommit, to: writeHeartbeat(signed, cluster, clock.now()) };
  const objection = await objectionTo(asFastForward(signed, update) ?? update, signed);
  if (objection === undefined) return;

  // The host may have its own words for a failed compare-and-swap. It then takes a push that leaves the ref as it is.
  const tip = isCommitterRefusal(objection) ? undefined : (await remote.listRefs([ref], signal)).get(ref);
  if (tip !== undefined && (await objectionTo({ ref, from: tip, to: tip }, new ObjectStore())) === undefined) return;
  throw new Error(`${remote.url} refused a push to ${ref}: ${withNextStep(objection)}`);
}
