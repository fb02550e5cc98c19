// What a person can do about a wait: how to go on, and how to undo it.
import { type ResourceKey, identityOf } from '../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import type { Binding, Member, Wait } from '../../api/ledger/ledger.js';
import { DELETION_REASONS, WORK_REASONS } from '../../api/protocol/reasons.js';
import { shellWord } from '../../base/shell.js';
import { primaryManifest } from '../../decide/model/manifests.js';
import { describeNearMiss } from '../../status/overview/unplaced.js';
import type { FleetObservation } from '../../status/read/watcher.js';
import type { NextStep, PanelLine } from '../protocol.js';
import type { RowGroup } from '../row-group.js';
import { statusLine } from './section.js';

const UNDO = 'To undo, revert the commit that asked for the change.';
/** An approval of more resources than this names none, and covers everything that waits. */
const NAMED_IN_APPROVAL = 3;

/** For each gate but the one for approvals: what ends its waits, beyond what their messages say. */
export const GATE_STEPS: Readonly<Record<string, string>> = {
  AgentUpgrade: `The change goes out once the cluster's agent is upgraded and reports. ${UNDO}`,
  ChartRender: `The cluster keeps what it has until the Chart can be rendered for it. ${UNDO}`,
  ChartValues: `The Chart goes on once the hub has this cluster's values. ${UNDO}`,
  CronHandover: `The move goes on by itself once the old copy has stopped. ${UNDO}`,
  Eviction: "Repair the cluster or the workload. To move at another time, change the policy's tolerations or failover.",
  Hook: `The Chart goes on once its hooks succeed. If one has failed, push a fix. ${UNDO}`,
  InUse: 'To go on, remove what still uses the object. To undo, put the object back in the source.',
  JobHandover: `The Job moves once the cluster reports that its running pods have ended. ${UNDO}`,
  JobStart: 'The Job starts once its cluster reports and nothing suspends it. To cancel the Job, remove it.',
  MakeBeforeBreak: `The old copy goes once the new one is healthy, so check the new one. ${UNDO}`,
  Ordering: `This goes on by itself once the object that the message names is ready, so check that one. ${UNDO}`,
  Policy: `Correct the policy or the resource, and commit. ${UNDO}`,
  Preservation: "The wait ends once the cluster's agent reports, so check that it runs. The object is safe until then.",
  RenderFailed: `The clusters keep what they have. Push a fix. ${UNDO}`,
  Rollout: 'Open the Rollout to see its stages and what comes next. To undo, revert to its last completed revision.',
  Sealing: 'The hub seals the Secret by itself. If this lasts, check that the hub is running.',
  Suspension: `The change goes out once you remove the suspension from the policy. ${UNDO}`,
};

const SCHEDULING_STEP = `Change the policy's placement, or add or repair a cluster that fits. ${UNDO}`;

const FINALIZER_STEP =
  'The deletion cannot be undone. If it lasts, get the controller of each finalizer running again in the cluster.';
const JOB_STEP = `To run the Job again, change its annotation ${ANNOTATIONS.run}. To give up on it, remove it.`;

const NO_CAUSE_STEP = 'The agent gave no cause. If it is older than the hub, upgrade it to get one.';

type Status = Omit<RowGroup, 'clusters'>;

/** The line for resources that share a status, with the steps that end it. */
export function lineWithSteps(
  status: Status,
  { fleet, source }: FleetObservation,
  keys: readonly ResourceKey[],
): PanelLine {
  const [key = ''] = keys;
  const template = status.reason === 'NoPolicy' ? source.templates.get(key) : undefined;
  const miss = template && describeNearMiss(primaryManifest(template), source.policies);
  const steps = miss ? [{ text: `${miss}.` }] : stepsFor(status, fleet.ledger.bindings.get(key), keys);
  // The exact command takes the place of the message's own words on approving.
  const text = steps[0]?.command ? status.message.replace(/\. If that is intended, run .*$/, '') : status.message;
  return { ...statusLine(status), text, steps };
}

function stepsFor(status: Status, binding: Binding | undefined, keys: readonly ResourceKey[]): NextStep[] {
  const { reason } = status;
  const isRemoved = !binding || binding.removed === true;
  const wait = binding?.waits.find((each) => each.reason === reason);
  if (wait) return stepsOfWait(wait, keys, isRemoved);
  if (binding?.schedule?.reason === reason) return [{ text: SCHEDULING_STEP }];
  if (reason === 'Unhealthy') return [{ text: NO_CAUSE_STEP }];
  // A Job that a CronJob fired is in no file, and the next tick runs it again.
  if (reason === 'JobFailed' && binding?.run !== undefined && binding.firedBy === undefined)
    return [{ text: JOB_STEP }];
  const text = stepOfAgentWait(status, isRemoved);
  return text === undefined ? [] : [{ text }];
}

/** The description of an agent's reason says what the agent waits for. */
function stepOfAgentWait({ look, reason }: Status, isRemoved: boolean): string | undefined {
  if (look !== 'Held' && look !== 'Deleting') return undefined;
  if (reason === 'Terminating') return FINALIZER_STEP;
  const reasons = Object.entries<{ description: string }>(
    isRemoved || look === 'Deleting' ? DELETION_REASONS : WORK_REASONS,
  );
  return reasons.find(([code]) => code === reason)?.[1].description.replaceAll('`', '');
}

function stepsOfWait({ gate, reason }: Wait, keys: readonly ResourceKey[], isRemoved: boolean): NextStep[] {
  if (gate !== 'HeldDeletion') return Object.hasOwn(GATE_STEPS, gate) ? [{ text: GATE_STEPS[gate] ?? '' }] : [];
  const names = keys.map(identityOf).map(({ kind, namespace, name }) => [kind.toLowerCase(), namespace, name]);
  const only = names.map((parts) => parts.filter(Boolean).join('/')).join();
  const isForAll = keys.length > NAMED_IN_APPROVAL;
  const command = isForAll ? 'gitmada approve' : `gitmada approve --only ${shellWord(only)}`;
  const undo = isRemoved ? 'To undo, put the resource back in the source, as with git revert.' : UNDO;
  return [
    {
      text: `To ${reason === 'Recreate' ? 'recreate' : 'delete'}, run this in your clone and push the result:`,
      command,
    },
    ...(isForAll ? [{ text: 'That also approves whatever else waits, so read what it lists before you push.' }] : []),
    { text: `${undo} Until you do either, the object stays.` },
  ];
}

export function leavingSteps({ name, leaving }: Member): NextStep[] {
  if (!leaving) return [];
  const unjoin = `gitmada unjoin ${name}`;
  const forget = { text: 'If its agent is gone, to forget the cluster:', command: `${unjoin} --forget` };
  if (leaving.approved) return [forget];
  return [
    { text: 'To delete its objects, run this in your clone and push the result:', command: unjoin },
    { text: 'To leave them all running, unmanaged:', command: `${unjoin} --keep-workloads` },
    forget,
    { text: 'To undo, put the Cluster back in the source, as with git revert.' },
  ];
}
