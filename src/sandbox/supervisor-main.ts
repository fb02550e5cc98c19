// The entry point of the background process that `gitmada sandbox up` leaves running.
import { messageOf } from '../api/diagnostics.js';
import { INHERITED_CONTROL, type SupervisorMessage, type SupervisorPlan, supervise } from './supervisor.js';

const plan = JSON.parse(process.argv[2] ?? '') as SupervisorPlan;
const stopping = new AbortController();
const abandon = (): void => stopping.abort();

/**
 * Sends a message to the parent, `sandbox up`. Passing a callback keeps `send` from raising an error if the parent has
 * exited.
 */
function sendToParent(message: SupervisorMessage): Promise<unknown> {
  return new Promise((resolve) => process.send?.(message, undefined, undefined, resolve));
}

// If `sandbox up` exits before the sandbox is ready, stop the sandbox, because the user would never see its addresses.
process.once('disconnect', abandon);
if (!process.connected) abandon();

await supervise(
  plan,
  INHERITED_CONTROL,
  {
    onProgress: (progress) => void sendToParent({ progress }),
    onReady(ready) {
      process.off('disconnect', abandon);
      void sendToParent({ ready });
    },
  },
  stopping,
).catch(async (error: unknown) => {
  process.exitCode = 1;
  await sendToParent({ error: messageOf(error) });
});
process.off('disconnect', abandon);
