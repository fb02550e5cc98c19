import type { Ledger } from '../../../api/ledger/ledger.js';
import type { Source, Template, Variant } from '../../../api/source/source.js';
import { digest } from '../../../base/json.js';
import type { Interpreter } from '../../../kinds/interpreter.js';
import { isJob } from '../jobs/identity.js';

/**
 * The template as if it had been written with this many replicas. A Job, or a kind without replicas, is not changed.
 */
export function scaleTemplate(template: Template, replicas: number, interpreter: Interpreter): Template {
  const [first, ...others] = template.variants;
  if (isJob(first.manifest) || interpreter.replicas(first.manifest) === undefined) return template;
  const scale = (variant: Variant): Variant => {
    const manifest = interpreter.reviseReplicas(variant.manifest, replicas);
    return { ...variant, manifest, digest: digest(manifest) };
  };
  return { ...template, variants: [scale(first), ...others.map(scale)] };
}

/** The source with the replica counts that CronFederatedHPAs have set. */
export function withScales(source: Source, scales: Ledger['scales'], interpreter: Interpreter): Source {
  if (scales.size === 0) return source;
  const templates = new Map(source.templates);
  for (const [key, { fired }] of scales) {
    const template = templates.get(key);
    try {
      if (template && fired) templates.set(key, scaleTemplate(template, fired.replicas, interpreter));
    } catch {
      // A Lua rule has failed, which `advanceScalers` reports. The template keeps its own count.
    }
  }
  return { ...source, templates };
}
