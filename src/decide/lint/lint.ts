import { type Diagnostic, warningAt } from '../../api/diagnostics.js';
import { describeResource, keyOf } from '../../api/kubernetes/identity.js';
import { ANNOTATIONS, LABELS } from '../../api/kubernetes/well-known.js';
import type { Ledger } from '../../api/ledger/ledger.js';
import { affinitiesOf, matchesAffinity } from '../../api/source/affinity.js';
import { describePolicy } from '../../api/source/policy.js';
import type { Source } from '../../api/source/source.js';
import { concatenated } from '../../base/collections.js';
import { silenceTolerationMs } from '../features/failover/causes.js';
import { MISSED_HEARTBEATS } from '../members/members.js';
import type { ResourcePlacement } from '../model/placement.js';
import { aboutImages } from './images.js';
import { aboutPolicies } from './policies.js';

/** Everything about a decision that its author should hear. */
export function advise(source: Source, drafts: readonly ResourcePlacement[], ledger: Ledger): Diagnostic[] {
  return [
    ...aboutPolicies(source, drafts),
    ...aboutImages(source, drafts),
    ...drafts.flatMap(aboutDraft),
    ...aboutDeletions(source, ledger),
    ...aboutClusters(ledger),
    ...aboutTolerations(source, ledger),
  ];
}

function aboutDraft({
  template,
  resource,
  claim,
  schedule,
  requiredBy,
  waits,
  rendered,
  diagnostics,
}: ResourcePlacement): Diagnostic[] {
  const [{ manifest, location }] = template.variants;
  const errors = new Map(concatenated(rendered, ({ error }) => (error ? [[error.message, error] as const] : [])));
  const found = [...diagnostics, ...errors.values()];
  // A PriorityClass may be in the source only to order the scheduler's queue.
  const forTheHub = manifest.kind === 'PriorityClass' || manifest.metadata.labels?.[LABELS.claimedBy] !== undefined;
  if (!claim && !schedule && !requiredBy && waits.length === 0 && !forTheHub) {
    const kind = resource.namespace === undefined ? 'ClusterPropagationPolicy' : 'PropagationPolicy';
    found.push(
      warningAt(
        location,
        'NotPlaced',
        `${describeResource(resource)} goes nowhere, because no policy selects it. Add a ${kind}.`,
      ),
    );
  }
  return found;
}

function aboutDeletions(source: Source, { bindings }: Ledger): Diagnostic[] {
  // What is still in the source and in use is only following a workload that is on the move.
  return [...bindings.values()].flatMap(({ resource, removed, waits }) =>
    waits
      .filter(
        ({ gate, reason }) => (gate === 'HeldDeletion' && reason !== 'ClusterLeft') || (gate === 'InUse' && removed),
      )
      .map(({ clusters, gate, message }) => {
        const location = source.templates.get(keyOf(resource))?.variants[0].location;
        const mend = gate === 'HeldDeletion' ? ' If it is meant, run "gitmada approve".' : '';
        return warningAt(
          location,
          gate === 'InUse' ? gate : 'HeldDeletion',
          `${describeResource(resource)} on ${clusters.toString()}: ${message}.${mend}`,
        );
      }),
  );
}

function aboutClusters({ members }: Ledger): Diagnostic[] {
  const leaving = [...members.values()].flatMap(({ name, leaving }) => {
    if (!leaving) return [];
    const message = leaving.emptied
      ? `Cluster ${name} has left, and its agent has yet to confirm. If the agent is gone, run "gitmada unjoin ${name} --forget".`
      : leaving.approved
        ? `Cluster ${name} has left, and gives up what it runs as that finishes or is replaced.`
        : `Cluster ${name} has left the source and keeps what it runs. To delete that or let it go, run "gitmada unjoin ${name}".`;
    return [warningAt(undefined, 'ClusterLeaving', message)];
  });
  return leaving;
}

/** A toleration counts from when a cluster is found silent, and that takes several heartbeats. */
function aboutTolerations({ policies, clusters }: Source, { members }: Ledger): Diagnostic[] {
  return policies.flatMap((policy) => {
    const seconds = silenceTolerationMs(policy.spec) / 1000;
    if (seconds === 0 || seconds === Infinity) return [];
    const affinities = affinitiesOf(policy.spec.placement);
    const usable = clusters.filter((cluster) => affinities.some((affinity) => matchesAffinity(affinity, cluster)));
    const period = usable.reduce((longest, { name }) => Math.max(longest, members.get(name)?.heartbeatSeconds ?? 0), 0);
    if (period <= seconds) return [];
    const message = `${describePolicy(policy)} tolerates silence for ${seconds} s, but with a heartbeat every ${period} s failover takes about ${MISSED_HEARTBEATS * period + seconds} s. Shorten ${ANNOTATIONS.heartbeat}, or raise tolerationSeconds.`;
    return [warningAt(policy.location, 'TolerationTooShort', message)];
  });
}
