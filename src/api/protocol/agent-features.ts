// Agents can be months older than the hub. Each agent reports the features that it has, and the hub holds back a Work
// that needs one which the agent lacks. Add a row for anything in a Work that an older agent would misread.
import { stringAt } from '../../base/json.js';
import { restartsOnChange } from '../kubernetes/restart-on-change.js';
import { ANNOTATIONS } from '../kubernetes/well-known.js';
import type { Report } from './report.js';
import { hasSealedFields } from './sealed-fields.js';
import type { Work } from './work.js';

export interface AgentFeatureInfo {
  /** What the user wrote that needs the feature. It completes "Deployment shop/web uses …". */
  readonly usage: string;
  /** Whether an agent without the feature would do the wrong thing with this Work. */
  readonly isNeededBy: (work: Work) => boolean;
}

/** The names are stored in reports, so they must never change. */
export const AGENT_FEATURES = {
  IgnoreFields: {
    usage: ANNOTATIONS.ignoreFields,
    isNeededBy: ({ manifest }) =>
      Boolean(stringAt(manifest, 'metadata', 'annotations', ANNOTATIONS.ignoreFields)?.trim()),
  },
  // An older agent just keeps failing on the immutable field, so nothing is held. `plan` names the upgrade.
  Recreate: { usage: ANNOTATIONS.recreate, isNeededBy: () => false },
  // The order is not in the Works. For an older agent, the hub awaits the dependencies itself.
  Ordering: { usage: ANNOTATIONS.dependsOn, isNeededBy: () => false },
  // An older agent reports health without a reason, so nothing is held. The views name the upgrade.
  Reasons: { usage: 'reasons for its health', isNeededBy: () => false },
  SealedFields: {
    usage: 'generated or encrypted Helm values',
    isNeededBy: ({ manifest }) => hasSealedFields(manifest),
  },
  RestartOnChange: { usage: ANNOTATIONS.restartOnChange, isNeededBy: ({ manifest }) => restartsOnChange(manifest) },
  // An older agent cannot sign in to a gateway. No Work needs this, but a move to the gateway does.
  Gateway: { usage: 'the gateway', isNeededBy: () => false },
} as const satisfies Record<string, AgentFeatureInfo>;

export type AgentFeature = keyof typeof AGENT_FEATURES;

/** What an agent of this version reports. */
export const ALL_AGENT_FEATURES = Object.keys(AGENT_FEATURES) as readonly AgentFeature[];

export function hasFeature({ features }: Report, feature: AgentFeature): boolean {
  return features?.includes(feature) ?? false;
}
