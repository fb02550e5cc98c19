import { messageOf } from '../../api/diagnostics.js';
import { describeKey } from '../../api/kubernetes/identity.js';
import type { WorkReports } from '../../api/protocol/report.js';
import type { AgentOptions } from '../options.js';
import { subjectAt } from '../report/events.js';

/**
 * Records an Event on each Job that cannot start because its claim has not been pushed. The Job's status cannot say so,
 * since it is in the same report.
 */
export class WaitingJobs {
  #told = new Set<string>();

  constructor(private readonly onEvent: AgentOptions['onEvent']) {}

  /** Call when a report with these Works has failed. */
  note(works: WorkReports, error: unknown): void {
    const waiting = new Set<string>();
    for (const [key, { reason, share }] of works) {
      if (reason !== 'Starting' || share?.uid === undefined) continue;
      waiting.add(share.uid);
      if (this.#told.has(share.uid)) continue;
      this.onEvent?.({
        reason: 'JobWaiting',
        message: `${describeKey(key)} stays suspended until the hub has recorded its start on the git host. The agent keeps trying. ${messageOf(error)}`,
        subject: subjectAt(key, 'batch/v1', share.uid),
      });
    }
    this.#told = waiting;
  }
}
