import type { Manifest } from './identity.js';
import { ANNOTATIONS, FINALIZER, LABELS } from './well-known.js';

/**
 * Removes the label, annotation and finalizer that an agent adds to the objects that it applies. They come back when a
 * user exports a live object into the source, and only the agent may set them.
 */
export function withoutAgentMetadata(manifest: Manifest): Manifest {
  const metadata = { ...manifest.metadata };
  for (const [field, key] of [
    ['labels', LABELS.fleet],
    ['annotations', ANNOTATIONS.share],
  ] as const) {
    const { [key]: found, ...others } = metadata[field] ?? {};
    if (found === undefined) continue;
    if (Object.keys(others).length > 0) metadata[field] = others;
    else delete metadata[field];
  }
  if (Array.isArray(metadata.finalizers) && metadata.finalizers.includes(FINALIZER)) {
    metadata.finalizers = metadata.finalizers.filter((finalizer) => finalizer !== FINALIZER);
    if (metadata.finalizers.length === 0) delete metadata.finalizers;
  }
  return { ...manifest, metadata };
}
