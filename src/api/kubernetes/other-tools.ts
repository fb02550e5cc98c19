// The objects that configure Flux, Argo CD and Fleet. Only those tools act on them, and `gitmada import` converts them.
import { type Json, stringAt } from '../../base/json.js';
import { groupOf } from './identity.js';

export const TOOL_NAMES = { flux: 'Flux', argocd: 'Argo CD', fleet: 'Fleet' } as const;
export type Tool = keyof typeof TOOL_NAMES;

/** Argo Rollouts, Workflows and Events share the group of these, and are ordinary workloads. */
const ARGO_CD_KINDS = ['Application', 'ApplicationSet', 'AppProject'];

export function toolOf(object: Json | undefined): Tool | undefined {
  const group = groupOf(stringAt(object, 'apiVersion') ?? '');
  if (/(^|\.)fluxcd\.(io|controlplane\.io)$/.test(group)) return 'flux';
  if (group === 'argoproj.io' && ARGO_CD_KINDS.includes(stringAt(object, 'kind') ?? '')) return 'argocd';
  return group === 'fleet.cattle.io' ? 'fleet' : undefined;
}
