// The hub tells whether a Job has changed, and so must run again, by the Job's first variant. That variant must therefore
// not depend on which clusters there are, on their versions, or on whether they upgrade.
import { ANNOTATIONS } from '../../../api/kubernetes/well-known.js';
import { digestCached } from '../../../base/json.js';
import type { ParsedTemplate } from '../../parse/template.js';
import type { HelmOutput } from '../run.js';
import type { StoredChart } from './model.js';
import type { Renderer } from './renderer.js';
import { isJobTemplate, objectIdOf } from './templates.js';

interface JobInputs {
  /** The first variant that each Job would have otherwise is the first here. */
  readonly templates: readonly ParsedTemplate[];
  /** What plain `helm template` makes of the Chart's own `values`. */
  readonly plain: HelmOutput | undefined;
  /** The outputs that the clusters get. */
  readonly outputs: readonly HelmOutput[];
  /** A digest of the Chart as it is written. */
  readonly basis: string;
  readonly stored: StoredChart['jobs'];
  /** Leave out a variant that is the Job's first anyway. */
  readonly skipsEqual: boolean;
}

/**
 * The variants to put first. They come from the plain render. A Job that this lacks goes by the first output that had
 * it, until the Chart is edited.
 */
export function firstJobVariants(
  { templates, plain, outputs, basis, stored, skipsEqual }: JobInputs,
  renderer: Renderer,
): { templates: ParsedTemplate[]; stored: StoredChart['jobs'] } {
  const idOf = ({ manifest }: ParsedTemplate): string => objectIdOf(manifest, renderer.chart);
  const jobsIn = (output: HelmOutput): ParsedTemplate[] => renderer.read(output).templates.filter(isJobTemplate);
  const runOf = (job: ParsedTemplate): string => `${idOf(job)} ${job.manifest.metadata.annotations?.[ANNOTATIONS.run]}`;
  const earlierRuns = new Set(stored?.outputs.flatMap(jobsIn).map(runOf));
  const unchanged = outputs.filter((output) => jobsIn(output).some((job) => earlierRuns.has(runOf(job))));
  const candidates = [...(plain ? [plain] : []), ...(stored?.basis === basis ? stored.outputs : unchanged), ...outputs];

  const open = new Map(templates.toReversed().map((job) => [idOf(job), job]));
  const firsts: ParsedTemplate[] = [];
  const used = new Set<HelmOutput>();
  for (const output of candidates) {
    for (const job of jobsIn(output)) {
      const otherwise = open.get(idOf(job));
      if (!otherwise) continue;
      open.delete(idOf(job));
      if (output !== plain) used.add(output);
      if (!skipsEqual || digestCached(job.manifest) !== digestCached(otherwise.manifest)) firsts.push(job);
    }
  }
  return { templates: firsts, stored: used.size > 0 ? { basis, outputs: [...used] } : undefined };
}
