// Checks on what a decision did, or declined to do.
import { type Diagnostic, warningAt } from '../../api/diagnostics.js';
import { describeResource } from '../../api/kubernetes/identity.js';
import { LABELS } from '../../api/kubernetes/well-known.js';
import { concatenated } from '../../base/collections.js';
import { deletionApprovalGate } from '../gates/deletion-approval.js';
import { inUseGate } from '../gates/in-use.js';
import type { ResourcePlacement } from '../model/placement.js';
import type { LintInputs } from './lint.js';

/** The errors and warnings of placement, and templates that go to no cluster. */
export function checkPlacements({ placements }: LintInputs): Diagnostic[] {
  return concatenated(placements, (placement) => {
    const { rendered, diagnostics } = placement;
    const errors = new Map(concatenated(rendered, ({ error }) => (error ? [[error.message, error] as const] : [])));
    return [...diagnostics, ...errors.values(), ...checkIsPlaced(placement)];
  });
}

function checkIsPlaced({ template, resource, claim, schedule, requiredBy, waits }: ResourcePlacement): Diagnostic[] {
  if (claim || schedule || requiredBy || waits.length > 0) return [];
  const [{ manifest, location }] = template.variants;
  // Two kinds of object are unplaced on purpose, and get no warning: a PriorityClass, which may be in the source only
  // for a policy's `schedulePriority`, and an object with the `claimedBy` label, which no policy may select.
  if (manifest.kind === 'PriorityClass' || manifest.metadata.labels?.[LABELS.claimedBy] !== undefined) return [];
  const kind = resource.namespace === undefined ? 'ClusterPropagationPolicy' : 'PropagationPolicy';
  const message = `${describeResource(resource)} goes nowhere, because no policy selects it. Add a ${kind}.`;
  return [warningAt(location, 'NotPlaced', message)];
}

export function checkHeldDeletions({ source, ledger }: LintInputs): Diagnostic[] {
  return concatenated(ledger.bindings, ([key, { removed, waits }]) =>
    waits.flatMap((wait) => {
      const location = source.templates.get(key)?.variants[0].location;
      const describe = (): string => `On ${wait.clusters.toString()}: ${wait.message}.`;
      // `checkLeavingClusters` gives one warning for all the deletions on a cluster that has left.
      if (deletionApprovalGate.matches(wait) && !deletionApprovalGate.matches(wait, 'ClusterLeft'))
        return warningAt(location, 'HeldDeletion', describe());
      // Warn about an in-use object only if it has been removed from the source. Otherwise it is just waiting for the
      // workload that uses it to finish moving, and nobody needs to act.
      return inUseGate.matches(wait) && removed ? warningAt(location, 'InUse', describe()) : [];
    }),
  );
}

export function checkLeavingClusters({ ledger }: LintInputs): Diagnostic[] {
  return [...ledger.members.values()].flatMap(({ name, leaving }) => {
    if (!leaving) return [];
    const message = leaving.emptied
      ? `Cluster ${name} has left, and its agent has yet to confirm that it manages no more objects. If the agent is gone, run "gitmada unjoin ${name} --forget".`
      : leaving.approved
        ? `Cluster ${name} has left. Its remaining objects are deleted as they finish or are replaced elsewhere.`
        : `Cluster ${name} has left the source and keeps what it runs. To delete or orphan those objects, run "gitmada unjoin ${name}".`;
    return [warningAt(undefined, 'ClusterLeaving', message)];
  });
}
