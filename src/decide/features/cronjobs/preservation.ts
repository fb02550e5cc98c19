import { clustersOf } from '../../../api/ledger/cluster-set.js';
import { encodeWork } from '../../../state/work-file.js';
import { deletionApprovalGate } from '../../gates/deletion-approval.js';
import { preservationGate } from '../../gates/preservation.js';
import { defineGate } from '../../model/gate.js';
import { cronHandoverGate } from './handover.js';
import { isCronJob } from './spec.js';

/**
 * A cluster's copy of a CronJob may be marked to be orphaned when its Work is removed. Once the hub takes the CronJob
 * over, such an orphan would keep firing beside the hub. So the agent is first sent a Work without that mark.
 */
export const cronPreservationGate = defineGate({
  name: cronHandoverGate.name,
  summary: "Makes sure that a cluster's copy of a CronJob is deleted, and not orphaned, when the hub takes it over.",
  reasons: {
    WasPreserved: 'The agent has not yet confirmed that the CronJob is no longer to be preserved.',
  },
  after: [preservationGate],
  before: [deletionApprovalGate],
  check(resources, { reports }) {
    for (const pending of resources.filter(({ rules, binding }) => rules.runsOnHub && isCronJob(binding.resource))) {
      const waits = pending.previous?.waits ?? [];
      const alreadyUnmarked = clustersOf(waits.filter((wait) => cronPreservationGate.matches(wait, 'WasPreserved')));
      const message = `${pending.subject} is moving to the hub. This cluster's copy is removed once the agent has confirmed that it will delete the copy, and not leave it running`;
      for (const deletion of pending.deletions) {
        const { work } = deletion.from.work;
        const last = { ...deletion.from, work: encodeWork({ ...work, preserveOnDeletion: false }) };
        const clusters = (work.preserveOnDeletion ? deletion.clusters : alreadyUnmarked).filter(
          (name) => reports.get(name)?.works.get(pending.key)?.work !== last.work.id,
        );
        pending.hold(deletion, cronPreservationGate.wait('WasPreserved', clusters, message), last);
      }
    }
  },
});
