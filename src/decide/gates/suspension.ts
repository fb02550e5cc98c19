import { clustersOf } from '../../api/ledger/cluster-set.js';
import { describePolicy } from '../../api/source/policy.js';
import { defineGate } from '../model/gate.js';
import { suspendedAmong } from '../model/suspension.js';

export const suspensionGate = defineGate({
  name: 'Suspension',
  summary: 'Holds every change, including deletions, on the clusters for which the policy suspends dispatching.',
  reasons: {
    SuspendDispatching: "The policy's spec.suspension covers the cluster.",
  },
  check(resources) {
    for (const pending of resources) {
      const { claim } = pending.binding;
      if (!claim?.spec.suspension) continue;
      const clusters = suspendedAmong(clustersOf(pending.changes), claim);
      const message = `${describePolicy(claim.policy)} suspends dispatching. To release ${pending.subject}, remove the policy's spec.suspension`;
      const wait = suspensionGate.wait('SuspendDispatching', clusters, message);
      for (const change of pending.changes) pending.hold(change, wait);
    }
  },
});
