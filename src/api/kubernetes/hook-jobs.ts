// Hooks as Helm and Argo CD users write them, turned into objects that gitmada can run.
import { type JsonObject, objectAt, stringAt } from '../../base/json.js';
import { type Manifest, groupKindOf } from './identity.js';

/**
 * Makes a name from the `generateName` of a hook that has no name. gitmada appends its own suffix to each run of a
 * hook, so each run still gets a distinct name.
 */
export function namedHook<Hook extends JsonObject>(hook: Hook): Hook {
  const { generateName, ...metadata } = objectAt(hook, 'metadata') ?? {};
  if (typeof generateName !== 'string' || metadata.name) return hook;
  return { ...hook, metadata: { ...metadata, name: generateName.replace(/[.-]+$/, '') } };
}

/**
 * Wraps a hook that is a bare Pod in a Job. Helm and Argo CD wait for such a Pod to finish, as they do for a Job, but
 * Job is the only kind that gitmada can run exactly once.
 */
export function asJob(manifest: Manifest): Manifest {
  if (groupKindOf(manifest) !== 'Pod') return manifest;
  const { labels, annotations } = manifest.metadata;
  const restartPolicy = stringAt(manifest, 'spec', 'restartPolicy') === 'OnFailure' ? 'OnFailure' : 'Never';
  const template = { metadata: { labels, annotations }, spec: { ...objectAt(manifest, 'spec'), restartPolicy } };
  const spec = restartPolicy === 'Never' ? { backoffLimit: 0, template } : { template };
  return { apiVersion: 'batch/v1', kind: 'Job', metadata: manifest.metadata, spec };
}
