import type { ClusterSet } from '../../api/ledger/cluster-set.js';
import type { Wait } from '../../api/ledger/ledger.js';
import { compareText } from '../../base/json.js';

declare const DECLARED: unique symbol;

/** A wait that came from `WaitMaker.wait`. Gates and placement accept no other, so every reason is a declared one. */
export type DeclaredWait = Wait & { readonly [DECLARED]: true };

/** Declares some of the reasons for which a resource can wait. */
export interface WaitDefinition<Reason extends string = string> {
  /** Stored as each wait's `gate` and shown to users, so it must never change. Definitions may share a name. */
  readonly name: string;
  /** One sentence for the reference manual. */
  readonly summary: string;
  /** Each reason code, with one sentence for the reference manual. The codes are stored too. */
  readonly reasons: Readonly<Record<Reason, string>>;
}

export interface WaitMaker<Reason extends string> extends WaitDefinition<Reason> {
  /**
   * Makes a wait. The message names the resource, and says what it waits for or what a person can do. Leave `clusters`
   * and the current time out of the message: waits with equal text are stored as one, and new text costs a push.
   */
  wait(reason: Reason, clusters: ClusterSet, message: string): DeclaredWait;
  /** Whether a wait has this gate name and, if any reasons are given, one of those reasons. */
  matches(wait: Wait, ...reasons: Reason[]): boolean;
}

/** Declares waits that arise during placement. A gate declares its own through `defineGate`. */
export function defineWaits<Reason extends string>(definition: WaitDefinition<Reason>): WaitMaker<Reason> {
  const { name } = definition;
  return {
    ...definition,
    wait: (reason, clusters, message) => ({ clusters, gate: name, reason, message }) as Wait as DeclaredWait,
    matches: ({ gate, reason }, ...reasons) =>
      gate === name && (reasons.length === 0 || reasons.includes(reason as Reason)),
  };
}

export interface WaitReason {
  readonly gate: string;
  /** The summary of the definition that declares this reason. */
  readonly summary: string;
  readonly reason: string;
  readonly description: string;
}

/** One row for each reason, sorted by gate name. */
export function describeWaits(definitions: readonly WaitDefinition[]): WaitReason[] {
  return definitions
    .flatMap(({ name, summary, reasons }) =>
      Object.entries(reasons).map(([reason, description]) => ({ gate: name, summary, reason, description })),
    )
    .sort((a, b) => compareText(a.gate, b.gate));
}
