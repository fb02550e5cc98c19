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

/** Those that need the live object. Their rules travel on the work branch. */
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
