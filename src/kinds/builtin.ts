import { aggregateStatus } from './aggregation.js';
import { dependencies } from './dependencies.js';
import { health } from './health.js';
import type { Interpreter } from './interpreter.js';
import { reflectStatus } from './reflection.js';
import { replicas, reviseReplicas } from './replicas.js';

export { podDependencies } from './dependencies.js';
export { podRequests, podTemplateRequirements } from './requirements.js';

/** The rules for Kubernetes' own kinds, and the conventions that apply to every other. */
export const builtinInterpreter: Interpreter = {
  at: () => builtinInterpreter,
  replicas,
  reviseReplicas,
  dependencies,
  refersAcrossNamespaces: () => false,
  retains: () => false,
  // Server-side apply already keeps the fields that we do not set.
  retain: (desired) => desired,
  health,
  reflectStatus,
  aggregateStatus,
};
