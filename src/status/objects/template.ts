import { messageOf } from '../../api/diagnostics.js';
import type { Template } from '../../api/source/source.js';
import { isFleetCronJob } from '../../decide/features/cronjobs/spec.js';
import type { Interpreter } from '../../kinds/interpreter.js';
import { cronStatus } from '../features/cronjobs.js';
import { completionsOf, jobStatus } from '../features/jobs.js';
import type { FleetStatus } from '../fleet-status.js';
import { redact } from '../redaction.js';
import { listWaits } from './binding.js';
import { type ObjectView, makeCondition } from './object-view.js';

/**
 * A resource from the source, with its status aggregated over all its clusters. If the kind's aggregation rule throws,
 * the error is shown as a condition, and the manifest is still printed.
 */
export function templateView(
  { key, variants: [{ manifest }] }: Template,
  fleet: FleetStatus,
  interpreter: Interpreter,
): ObjectView {
  const binding = fleet.ledger.bindings.get(key);
  if (isFleetCronJob(manifest))
    return { ...redact(manifest), status: { ...cronStatus(key, fleet), waits: binding && listWaits(binding) } };
  const run = fleet.runOf(binding);
  if (binding && run) {
    const shares = fleet.shares(run);
    const about = {
      id: run.id,
      outcome: run.outcome,
      completions: completionsOf(run),
      shares,
      waits: listWaits(binding),
    };
    return { ...redact(manifest), status: { ...jobStatus(shares, run.outcome), run: about } };
  }
  try {
    return {
      ...redact(manifest),
      status: interpreter.aggregateStatus(manifest, binding ? fleet.items(binding) : []),
    };
  } catch (error) {
    return {
      ...redact(manifest),
      status: { conditions: [makeCondition('StatusAggregated', false, 'InterpreterFailed', messageOf(error))] },
    };
  }
}
