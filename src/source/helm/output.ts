import { type Diagnostic, type SourceLocation, errorAt, warningAt } from '../../api/diagnostics.js';
import { isSkippedHook } from '../../api/kubernetes/foreign-hooks.js';
import { type Manifest, describeResource, groupKindOf } from '../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import { annotationsPassedTo } from '../../api/source/chart-annotations.js';
import { type Chart, HOOK_EVENTS, chartAnnotations, recordNameOf } from '../../api/source/chart.js';
import { type Json, digest, isObject, objectAt, stringAt, valueAt } from '../../base/json.js';
import { forGeneratedSecret } from '../build/generated-secrets.js';
import { ignoredFieldTypos } from '../parse/ignored-field-typos.js';
import { type ParsedFile, readDocument } from '../parse/parse-file.js';
import { type ParsedHook, ParsedTemplate } from '../parse/template.js';
import type { ChartContents } from './contents.js';
import { type HelmOutput, type RenderedObject, locateTemplate } from './run.js';

const HOOK = 'helm.sh/hook';
const USE_EXISTING = 'Have the chart use an existing Secret, and commit that one encrypted with SOPS and age.';
const IN_CRDS = /^(charts\/[^/]+\/)*crds\//;

type HookEvents = ParsedHook['events'];

/**
 * Turns Helm's output into resource templates. A chart with hooks also gets a ConfigMap that records its revision, a
 * digest of everything that was rendered. The hooks are attached to that ConfigMap's template, and run when the
 * revision changes.
 */
export function readHelmOutput(
  chart: Chart,
  { objects, schemaSkipped }: HelmOutput,
  contents: ChartContents,
): ParsedFile {
  const output: ParsedFile = { templates: [], declarations: [], diagnostics: [] };
  const hooks: ParsedHook[] = [];
  const digests: string[] = [];

  for (const object of objects) {
    const location = locateTemplate(object.template, contents) ?? chart.location;
    const { manifests, events, diagnostics } = readRenderedObject(chart, object, location);
    output.diagnostics.push(...diagnostics);
    for (const manifest of manifests) {
      // The revision is a digest of these digests. It includes even a hook that is never applied because of its Argo CD
      // annotation. Leaving that hook out would change the revision that clusters already have, and so run the other
      // hooks again.
      digests.push(digest(manifest));
      const template = templateOf(chart, manifest, events.length > 0, location);
      const timing = hookTimingOf(manifest, events, object.template);
      if (timing) hooks.push({ ...timing, template });
      // A hook's Job is left out of the templates, because it runs only on an install or an upgrade.
      if (events.length === 0 || !isJob(template.manifest)) output.templates.push(template);
    }
  }

  const manifests = output.templates.map(({ manifest }) => manifest);
  for (const { code, message } of ignoredFieldTypos(chart.passed?.[ANNOTATIONS.ignoreFields], manifests))
    output.diagnostics.push(warningAt(chart.location, code, `In ${nameOf(chart)}, ${message}`));
  if (hooks.some(({ weight }) => weight > -Infinity)) output.templates.push(revisionRecordOf(chart, digests, hooks));
  if (schemaSkipped) {
    const message = `The values of ${nameOf(chart)} are not checked, because a schema in the chart refers to a URL or another file. Check them against the chart's documentation.`;
    output.diagnostics.push(warningAt(chart.location, 'SchemaSkipped', message));
  }
  return output;
}

const nameOf = ({ namespace, name }: Chart): string => `Chart ${namespace}/${name}`;
const isJob = (manifest: Manifest): boolean => groupKindOf(manifest) === 'Job.batch';

/** Validates one rendered document. `events` are its supported hook events; a hook that has none gives no manifests. */
function readRenderedObject(
  chart: Chart,
  { value, template: file }: RenderedObject,
  location: SourceLocation,
): { manifests: Manifest[]; events: HookEvents; diagnostics: Diagnostic[] } {
  const diagnostics: Diagnostic[] = [];
  const listed = hookEventsOf(value);
  const events = HOOK_EVENTS.filter((event) => listed.includes(event));
  const unsupported = listed.filter((event) => !events.some((each) => each === event));
  if (unsupported.length > 0) {
    const object = describeResource({
      kind: stringAt(value, 'kind') ?? '',
      name: stringAt(value, 'metadata', 'name') ?? file,
    });
    const message = `${object} of ${nameOf(chart)} is not run as a ${unsupported.join(' or ')} hook. Only install and upgrade hooks are run by gitmada. If you need this hook, run it yourself.`;
    diagnostics.push(warningAt(location, 'HookNotRun', message));
    if (events.length === 0) return { manifests: [], events, diagnostics };
  }

  const read: ParsedFile = { templates: [], declarations: [], diagnostics: [] };
  const written = events.length > 0 ? namedHook(value) : value;
  readDocument(location.file, { value: written, duplicateKeys: [], lineOf: () => location.line }, read);
  for (const each of read.diagnostics.map((found) => forGeneratedSecret(found, value, USE_EXISTING)))
    diagnostics.push({ ...each, message: `In ${file} of ${nameOf(chart)}: ${each.message}` });
  for (const { ref } of read.declarations) {
    const message = `${nameOf(chart)} renders ${describeResource(ref)}, but a chart may not hold objects that configure the fleet. Move the object out of the chart, into a file of the source.`;
    diagnostics.push(errorAt(location, 'NotAllowed', message));
  }
  return { manifests: read.templates.map(({ manifest }) => manifest), events, diagnostics };
}

function templateOf(chart: Chart, manifest: Manifest, isHook: boolean, location: SourceLocation): ParsedTemplate {
  const object = withEmptyValues(isHook ? asJob(manifest) : isJob(manifest) ? withRun(manifest) : manifest);
  // A hook's Job is created anew for each run, and never updated.
  const passed = isHook && isJob(object) ? {} : annotationsPassedTo(object, chart.passed);
  return new ParsedTemplate(annotate(object, { ...passed, ...chartAnnotations(chart) }), location, chart.namespace);
}

/**
 * A template writes an empty value as `key:`, which is null. kubectl would drop that key, but Helm stores it as "", and
 * the chart's pods may refer to it.
 */
function withEmptyValues(manifest: Manifest): Manifest {
  const values = Object.entries(objectAt(manifest, 'data') ?? {});
  if (!['ConfigMap', 'Secret'].includes(groupKindOf(manifest)) || values.every(([, value]) => value !== null))
    return manifest;
  return { ...manifest, data: Object.fromEntries(values.map(([key, value]) => [key, value ?? ''])) };
}

/** The events and the weight of a hook, or of a file in `crds/`. Undefined for an object that is applied normally. */
function hookTimingOf(manifest: Manifest, events: HookEvents, file: string): Omit<ParsedHook, 'template'> | undefined {
  if (isSkippedHook(manifest)) return undefined;
  const weight = Number(manifest.metadata.annotations?.['helm.sh/hook-weight'] ?? 0);
  if (events.length > 0) return { events, weight: Number.isInteger(weight) ? weight : 0 };
  return IN_CRDS.test(file) ? { events: ['pre-install', 'pre-upgrade'], weight: -Infinity } : undefined;
}

function revisionRecordOf(chart: Chart, digests: readonly string[], hooks: readonly ParsedHook[]): ParsedTemplate {
  const data = { revision: digest([chart.namespace, chart.name, chart.run, digests.toSorted()]) };
  const record = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: recordNameOf(chart.name) }, data };
  return new ParsedTemplate(annotate(record, chartAnnotations(chart)), chart.location, chart.namespace, hooks);
}

function hookEventsOf(value: Json): string[] {
  const events = stringAt(value, 'metadata', 'annotations', HOOK)?.split(',') ?? [];
  return events.map((event) => event.trim().toLowerCase()).filter(Boolean);
}

function annotate(manifest: Manifest, annotations: Record<string, string>): Manifest {
  return {
    ...manifest,
    metadata: { ...manifest.metadata, annotations: { ...manifest.metadata.annotations, ...annotations } },
  };
}

/**
 * Makes a name from the `generateName` of a hook that has no name. gitmada appends its own suffix to each run of a
 * hook, so each run still gets a distinct name.
 */
function namedHook(value: Json): Json {
  const { generateName, ...metadata } = objectAt(value, 'metadata') ?? {};
  if (!isObject(value) || typeof generateName !== 'string' || metadata.name) return value;
  return { ...value, metadata: { ...metadata, name: generateName.replace(/[.-]+$/, '') } };
}

/**
 * Wraps a hook that is a bare Pod in a Job. Helm waits for such a Pod to finish, as it does for a Job, but Job is the
 * only kind that gitmada can run exactly once.
 */
function asJob(manifest: Manifest): Manifest {
  if (groupKindOf(manifest) !== 'Pod') return manifest;
  const { labels, annotations } = manifest.metadata;
  const restartPolicy = stringAt(manifest, 'spec', 'restartPolicy') === 'OnFailure' ? 'OnFailure' : 'Never';
  const template = { metadata: { labels, annotations }, spec: { ...objectAt(manifest, 'spec'), restartPolicy } };
  const spec = restartPolicy === 'Never' ? { backoffLimit: 0, template } : { template };
  return { apiVersion: 'batch/v1', kind: 'Job', metadata: manifest.metadata, spec };
}

/**
 * Sets `gitmada.io/run` on a chart's Job to a digest of its immutable fields. Changing those fields needs a new Job,
 * which users normally request by changing that annotation. They cannot annotate a Job in someone else's chart, so it
 * is done for them.
 */
function withRun(job: Manifest): Manifest {
  if (job.metadata.annotations?.[ANNOTATIONS.run] !== undefined) return job;
  const fixed = [
    'template',
    'selector',
    'completions',
    'completionMode',
    'podFailurePolicy',
    'successPolicy',
    'backoffLimitPerIndex',
  ];
  return annotate(job, { [ANNOTATIONS.run]: digest(fixed.map((field) => valueAt(job, 'spec', field))) });
}
