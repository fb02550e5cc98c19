import { aggregateStatus } from './aggregation.js';
import { dependencies } from './dependencies.js';
import { health } from './health/health.js';
import type { Interpreter } from './interpreter.js';
import { reflectStatus } from './reflection.js';
import { replicas, reviseReplicas } from './replicas.js';

/** The interpreter without Lua: rules for Kubernetes' own kinds, and generic conventions for every other kind. */
export const builtinInterpreter: Interpreter = {
  at: () => builtinInterpreter,
  replicas,
  reviseReplicas,
  dependencies,
  refersAcrossNamespaces: () => false,
  retains: () => false,
  // Nothing needs to be copied from the live object: server-side apply leaves alone the fields that the manifest omits.
  retain: (desired) => desired,
  health,
  reflectStatus,
  aggregateStatus,
};
