/** The keys of a ResourceInterpreterCustomization's `customizations`. */
export const OPERATIONS = [
  'replicaResource',
  'componentResource',
  'replicaRevision',
  'retention',
  'statusReflection',
  'statusAggregation',
  'healthInterpretation',
  'dependencyInterpretation',
] as const;

export type InterpreterOperation = (typeof OPERATIONS)[number];

/** The operations that need the live object, so the agent runs them. The hub sends their scripts on the work branch. */
export const AGENT_OPERATIONS: readonly InterpreterOperation[] = [
  'retention',
  'statusReflection',
  'healthInterpretation',
];

/** One Lua script of a ResourceInterpreterCustomization. */
export interface LuaRule {
  readonly apiVersion: string;
  readonly kind: string;
  readonly operation: InterpreterOperation;
  readonly script: string;
}
