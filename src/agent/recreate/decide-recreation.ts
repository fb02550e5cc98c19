// Decides whether an object whose immutable field differs is recreated. This only reads and makes dry runs, so
// `agent --dry-run` uses it too.
import { groupKindOf } from '../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import { sealedPointersOf } from '../../api/protocol/sealed-fields.js';
import type { ApprovedRecreation } from '../../api/protocol/work.js';
import { stringAt } from '../../base/json.js';
import {
  alternativeFor,
  asksToRecreate,
  isRoleBinding,
  objectionToRecreating,
  reasonToApproveRecreating,
} from '../../api/kubernetes/recreation.js';
import { CASCADES, type Cascade, type LiveObject } from '../../kube/api.js';
import type { ObjectState } from '../apply/decide-write.js';
import type { HandlerContext } from '../handlers/handler.js';
import { problemWithCreating } from './create-check.js';
import { describeLiveData, describeUse } from './data.js';
import { isNeededByAgent } from './own-rights.js';
import { describeOwnWebhook } from './own-webhook.js';

export type Recreation =
  | { readonly action: 'Recreate'; readonly cascade: Cascade }
  /** `because` follows that word in the message. */
  | { readonly action: 'AwaitApproval'; readonly because: string }
  /** `why` says what stands in the way, and the next step. */
  | { readonly action: 'Refuse'; readonly why: string };

/** If someone else keeps creating the object with the old value, one Work replaces it at most this many times. */
const MOST_RECREATIONS = 3;

const refuse = (why: string): Recreation => ({ action: 'Refuse', why });

export async function decideRecreation(
  state: ObjectState,
  live: LiveObject,
  fields: readonly string[],
  context: HandlerContext,
): Promise<Recreation> {
  const { desired } = state;
  const { manifest } = desired.work;
  const { kind } = manifest;
  if (await isNeededByAgent(desired, live, context))
    return refuse(`The ${kind} is never recreated, because the agent needs it to run. ${alternativeFor(manifest)}`);
  if (hasSealedSelector(state))
    return refuse(
      `The ${kind} is not recreated, because its selector is generated or encrypted. Delete it with kubectl`,
    );
  const cascade = cascadeOf(state, live);
  if (!cascade) return refuse(`Set its annotation ${ANNOTATIONS.cascade} to one of ${CASCADES.join(', ')}`);
  const liveData = isRoleBinding(live) ? undefined : await describeLiveData(state, live, cascade, context);
  const objection = /* mutant: objection-to-recreating */ objectionToRecreating(desired.work, live, fields);
  if (objection) return refuse(liveData && !asksToRecreate(manifest) ? alternativeFor(manifest) : objection);
  if (/* mutant: recreate-loop */ wouldLoop(state, live)) {
    return refuse(
      `The ${kind} was already recreated from this manifest, and an admission webhook or a controller has set another value again. Use that value in the manifest, or list the field in ${ANNOTATIONS.ignoreFields}`,
    );
  }
  // The unfenced client, because `context.kube` refuses even a server-side dry run during `--dry-run`.
  const problem = await /* mutant: dry-run-create */ problemWithCreating(desired, live, context.options.kube);
  if (problem) return refuse(`The ${kind} is not recreated, because the new one could not be created: ${problem}`);
  const use = (await describeOwnWebhook(manifest, live, cascade, context.kube)) ?? (await describeUse(live, context));
  if (use) return refuse(use);

  const because = reasonToApproveRecreating(live, manifest) ?? liveData;
  if (because && !(/* mutant: recreate-approved */ isApproved(state, live, context)))
    return { action: 'AwaitApproval', because };
  return { action: 'Recreate', cascade };
}

/** To recreate such a workload, the inventory would have to keep its old selector. */
function hasSealedSelector({ desired: { sealed } }: ObjectState): boolean {
  return sealed !== undefined && sealedPointersOf(sealed.manifest).some((each) => each.startsWith('/spec/selector/'));
}

/** Undefined if someone has set an invalid value in the cluster. */
function cascadeOf({ desired }: ObjectState, live: LiveObject): Cascade | undefined {
  if (groupKindOf(live) === 'StatefulSet.apps') return 'Orphan';
  const [requested = 'Background'] = [desired.work.manifest, live].flatMap(
    (object) => stringAt(object, 'metadata', 'annotations', ANNOTATIONS.cascade) ?? [],
  );
  return CASCADES.find((known) => known.toLowerCase() === requested.toLowerCase());
}

/** Whether this Work has replaced an earlier object already, so that doing it again would lead to the same result. */
function wouldLoop({ desired, entry }: ObjectState, { metadata: { uid } }: LiveObject): boolean {
  const last = entry?.recreation;
  if (last?.work !== desired.id || last.uid === uid) return false;
  return uid === entry?.uid || last.count >= MOST_RECREATIONS;
}

/**
 * An approval names a Work, and the UID of the object that may be deleted. If it was committed together with the change,
 * it has no UID, and covers only an object that we applied from an earlier manifest. So it never covers the new object.
 */
function isApproved({ desired, entry }: ObjectState, live: LiveObject, { desiredState }: HandlerContext): boolean {
  const { uid } = live.metadata;
  const isFromEarlierManifest =
    entry?.uid === uid &&
    entry.applied !== undefined &&
    entry.applied.digest !== desired.digest &&
    (entry.recreation?.work !== desired.id || entry.recreation.uid === uid);
  const coversObject = (approval: ApprovedRecreation): boolean =>
    approval.uid ? approval.uid === uid : isFromEarlierManifest;
  return (desiredState.snapshot.settings.recreate ?? []).some(
    (approval) => approval.work === desired.id && /* mutant: grant-for-one-object */ coversObject(approval),
  );
}
