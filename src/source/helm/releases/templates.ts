import { type Manifest, groupKindOf, groupOf } from '../../../api/kubernetes/identity.js';
import { type Chart, recordNameOf } from '../../../api/source/chart.js';
import { ensure } from '../../../base/collections.js';
import { type Json, digest, objectAt, stringAt } from '../../../base/json.js';
import type { ParsedFile } from '../../parse/parse-file.js';
import type { ParsedTemplate } from '../../parse/template.js';
import type { HelmOutput } from '../run.js';
import type { RenderedRelease } from './model.js';
import type { Renderer } from './renderer.js';

/** Tells the objects of one Chart apart. It is not a ResourceKey, because the kind's scope is not known yet. */
export function objectIdOf(object: Json, { namespace }: Chart): string {
  const field = (...path: string[]): string | undefined => stringAt(object, ...path);
  const group = groupOf(field('apiVersion') ?? '');
  return [group, field('kind'), field('metadata', 'namespace') ?? namespace, field('metadata', 'name')].join('/');
}

export const isJobTemplate = ({ manifest }: ParsedTemplate): boolean => groupKindOf(manifest) === 'Job.batch';

/** Whether this is the ConfigMap that names the Chart's revision, and carries its hooks. */
export const isRecord = (manifest: Manifest, { name }: Chart): boolean =>
  groupKindOf(manifest) === 'ConfigMap' && manifest.metadata.name === recordNameOf(name);

export const recordIn = (output: HelmOutput, renderer: Renderer): ParsedTemplate | undefined =>
  renderer.read(output).templates.find(({ manifest }) => isRecord(manifest, renderer.chart));

export const revisionOf = (record: Manifest | undefined): string | undefined => stringAt(record, 'data', 'revision');

const combined = new WeakMap<ParsedFile, WeakMap<RenderedRelease, ParsedFile>>();

/** The templates that a cluster gets of a release: those of its render, and what stays from earlier capabilities. */
export function templatesOf(release: RenderedRelease, renderer: Renderer): ParsedFile {
  const { render, hooksFrom, recovered, kept = [] } = release;
  const parsed = renderer.read(render.output);
  if (!hooksFrom && !recovered && kept.length === 0) return parsed;
  const byRelease = ensure(combined, parsed, () => new WeakMap<RenderedRelease, ParsedFile>());
  return ensure(byRelease, release, () => {
    const { chart } = renderer;
    const isOrdinary = ({ manifest }: ParsedTemplate): boolean => !isRecord(manifest, chart);
    const templates = parsed.templates.filter(isOrdinary);
    for (const earlier of kept) {
      const all = renderer.read(earlier.render.output).templates;
      templates.push(...all.filter(({ manifest }) => earlier.objects.includes(objectIdOf(manifest, chart))));
    }
    return { ...parsed, templates: [...templates, ...carriedRecord(release, renderer)] };
  });
}

/**
 * A record whose revision is not that of the cluster's render also names the inputs and the hook Jobs. A hub that has lost
 * the ledger can then tell that the hooks have run for these inputs. If it can no longer render the same Jobs, it leaves
 * them out, because they would count as new ones and run again.
 */
function carriedRecord(
  { inputs, render, hooksFrom, recovered }: RenderedRelease,
  renderer: Renderer,
): ParsedTemplate[] {
  const record = recordIn((hooksFrom ?? render).output, renderer);
  if (!record || (!hooksFrom && !recovered)) return record ? [record] : [];
  const { manifest, hooks } = record;
  const jobs = digest(hooks.flatMap(({ template }) => (isJobTemplate(template) ? [template.manifest] : [])));
  const data = { ...objectAt(manifest, 'data'), inputs, jobs, ...recovered };
  const due = data.jobs === jobs ? hooks : hooks.filter(({ template }) => !isJobTemplate(template));
  return [record.asRecord({ ...manifest, data }, due)];
}
