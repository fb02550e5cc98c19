import { type Diagnostic, type SourceLocation, errorAt } from '../../api/diagnostics.js';
import { defineWaits } from './waits.js';

export const renderWaits = defineWaits({
  name: 'RenderFailed',
  summary: 'No Work can be made for some clusters, so those clusters keep the Work that they have.',
  reasons: {
    OverrideFailed: 'An override rule cannot be applied to the object.',
    InterpreterFailed: 'A Lua rule fails when it reads the replicas or the dependencies of the object.',
    RenderFailed: 'The Work cannot be made, for example because a Lua rule fails to set the replica count.',
    ObjectTooLarge: 'After overrides, the object is larger than an API server accepts.',
    WorksTooLarge: "The resource would take the total size of the fleet's Works past the limit.",
    HookNotRun: "An override marks the object as another tool's hook, of a type that is never applied.",
    DuplicateResource: 'Two Charts, or a Chart and a file, send different definitions of the object to one cluster.',
    NoRecipient: 'The Secret has to be sealed, and the Cluster has no age key.',
  },
});

/** A diagnostic whose code is also the reason of a `RenderFailed` wait. */
export type RenderError = Diagnostic & { readonly code: keyof typeof renderWaits.reasons };

export function renderError(location: SourceLocation, code: RenderError['code'], message: string): RenderError {
  return { ...errorAt(location, code, message), code };
}
