import type { ResourceKey } from '../kubernetes/identity.js';
import type { ClusterSet } from './cluster-set.js';
import type { Ledger } from './ledger.js';

declare module './ledger.js' {
  interface Ledger {
    /** What the latest source commits changed, by commit, oldest first. Read it with `commitHistory`. */
    readonly changes?: ReadonlyMap<string, CommitChanges>;
  }
}

/**
 * Where a commit changed a resource. The clusters that it left alone are listed, and not those that it changed, so that
 * the change is still the commit's when the scheduler or failover takes it to another cluster later.
 */
export interface ChangeExtent {
  /** The clusters that have the resource, and on which the commit left it as it was. */
  readonly except?: ClusterSet;
  /** The clusters that should no longer have the resource, and whose deletion the commit answers for. */
  readonly removed?: ClusterSet;
  /**
   * The commit asks for no other version, but affects the resource: it changed a ConfigMap that the resource uses, say,
   * or approved a change that was held. This does not replace an earlier commit's change.
   */
  readonly indirect?: boolean;
}

export interface ResourceChange extends ChangeExtent {
  readonly resources: readonly ResourceKey[];
}

/** Resources that have left the source, with the labels and the Chart's annotations that they all had. */
export interface DeletedResources {
  readonly resources: readonly ResourceKey[];
  readonly labels: Record<string, string>;
  readonly annotations: Record<string, string>;
}

/** What one source commit changed, together with any commits before it that the hub skipped. */
export interface CommitChanges {
  readonly commit: string;
  /** The first decision that was made from the commit. */
  readonly sequence: number;
  /** There is nothing to compare the commit with, so it answers for the whole fleet. */
  readonly everything?: boolean;
  /** The clusters that joined with the commit. It answers for everything on them. */
  readonly joined?: ClusterSet;
  /** The Rollouts to which the commit gave a new revision. */
  readonly rollouts?: readonly string[];
  readonly changed: readonly ResourceChange[];
  readonly deleted?: readonly DeletedResources[];
  /** The decision that changed the agents' Lua rules. A report from before it has the old rules' verdicts. */
  readonly rulesSequence?: number;
  /**
   * For each resource that could not be placed or rendered: a digest of its template and overrides. No Work shows an
   * edit to such a resource, so the next commit is compared with this.
   */
  readonly blocked?: readonly { readonly resource: ResourceKey; readonly digest: string }[];
}

/**
 * The recorded commits, oldest first. Each is an ancestor of the next, and the last is the commit in force. In a ledger
 * of gitmada 0.1.0 nothing is recorded, so that commit counts as having changed everything.
 */
export function commitHistory({ changes, source, sequence }: Ledger): CommitChanges[] {
  if (!source) return [];
  const history = [...(changes?.values() ?? [])];
  const { commit } = source;
  return history.at(-1)?.commit === commit ? history : [{ commit, sequence, everything: true, changed: [] }];
}
