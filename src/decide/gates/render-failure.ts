import { defineGate } from '../model/gate.js';
import { renderWaits } from '../model/render-errors.js';
import type { WorkChange } from '../model/work-changes.js';

export const renderFailureGate = defineGate({
  name: renderWaits.name,
  summary: 'Keeps replicas from leaving one cluster while the Work for another cluster cannot be made.',
  reasons: {
    FailsElsewhere: 'A scale-down or deletion waits until the resource renders for all of its clusters.',
  },
  check(resources, { leaving }) {
    for (const pending of resources) {
      if (pending.changes.length === 0 || pending.binding.target.every(({ work }) => work !== undefined)) continue;
      const message = `${pending.subject} is not scaled down or deleted here while it fails to render for another cluster. Fix that error first`;
      for (const change of pending.changes.filter(isReduction))
        pending.hold(change, renderFailureGate.wait('FailsElsewhere', change.clusters.minus(leaving), message));
    }
  },
});

function isReduction({ from, to }: WorkChange): boolean {
  return from !== undefined && (!to || (to.replicas ?? 0) < (from.replicas ?? 0));
}
