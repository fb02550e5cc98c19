import { type Diagnostic, type SourceLocation, errorAt, warningAt } from '../../api/diagnostics.js';
import { ARGO_HOOK, isSkippedHook, listedIn } from '../../api/kubernetes/foreign-hooks.js';
import { asJob, namedHook } from '../../api/kubernetes/hook-jobs.js';
import { type Manifest, describeResource, groupKindOf } from '../../api/kubernetes/identity.js';
import { withoutMarks } from '../../api/kubernetes/keep-marks.js';
import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import { tokenFieldsOf, withoutValuesIds } from '../../api/protocol/chart-tokens.js';
import { valuesOf, isToken } from '../../api/protocol/secrets.js';
import { annotationsPassedTo } from '../../api/source/chart-annotations.js';
import {
  type Chart,
  DELETE_EVENTS,
  HELM_HOOK,
  HOOK_EVENTS,
  chartAnnotations,
  recordNameOf,
} from '../../api/source/chart.js';
import { type Json, digest, isObject, objectAt, stringAt, valueAt } from '../../base/json.js';
import { forGeneratedSecret } from '../build/generated-secrets.js';
import { scalarsIn } from '../build/stderr.js';
import { ignoredFieldTypos } from '../parse/ignored-field-typos.js';
import { type ParsedFile, readDocument } from '../parse/parse-file.js';
import { type ParsedHook, ParsedTemplate } from '../parse/template.js';
import type { ChartContents } from './contents.js';
import { type Definition, byObject, distinctJobs, isHookJob, winnerOf } from './duplicates.js';
import type { MaskedOutput } from './masking/masked-output.js';
import { type RenderedObject, locateTemplate } from './run.js';

const USE_EXISTING = 'Have the chart use an existing Secret, and commit that one encrypted with SOPS and age.';
const SHORTEST_PASSWORD = 6;
const IN_CRDS = /^(charts\/[^/]+\/)*crds\//;

/** Definitions, and the problems that were found in reading them. */
interface Read {
  readonly definitions: Definition[];
  readonly diagnostics: Diagnostic[];
}

/**
 * Turns Helm's output into resource templates. A chart with hooks also gets a ConfigMap that records its revision, a
 * digest of everything that was rendered. The hooks are attached to that ConfigMap's template, and run when the
 * revision changes.
 */
export function readHelmOutput(
  chart: Chart,
  { objects, schemaSkipped, missed, warnings = [] }: MaskedOutput,
  contents: ChartContents,
): ParsedFile {
  const locate = ({ template }: RenderedObject): SourceLocation => locateTemplate(template, contents) ?? chart.location;
  const read = objects.map((object) => readInstalled(chart, object, locate(object)));
  const definitions = read.flatMap((each) => each.definitions);
  const { templates, hooks } = templatesOf(chart, definitions.map(asApplied(chart)));
  const removal = deleteHooksOf(
    chart,
    objects.map((object) => readDeleteHook(chart, object, locate(object))),
  );
  const diagnostics = [...read, removal].flatMap((each) => each.diagnostics);

  const manifests = templates.map(({ manifest }) => manifest);
  for (const { code, message } of ignoredFieldTypos(chart.passed?.[ANNOTATIONS.ignoreFields], manifests))
    diagnostics.push(warningAt(chart.location, code, `In ${nameOf(chart)}, ${message}`));
  // The revision includes even a hook that is never applied because of its Argo CD annotation, and no delete hook.
  // Anything else would change the revision that clusters already have, and so run the other hooks again.
  const digests = definitions.map(({ manifest }) => digest(manifest));
  if (hooks.some(({ weight }) => weight > -Infinity)) templates.push(revisionRecordOf(chart, digests, hooks));
  if (schemaSkipped) {
    const message = `The values of ${nameOf(chart)} are not checked, because a schema in the chart refers to a URL or another file. Check them against the chart's documentation.`;
    diagnostics.push(warningAt(chart.location, 'SchemaSkipped', message));
  }
  if (missed) {
    const message = `${nameOf(chart)} looks up ${missed.join(', ')}, and finds nothing, because lookup sees only the release's own objects. Check "gitmada render" for a value that is empty or generated as a result, and set it in the Chart's values or in an encrypted values file.`;
    diagnostics.push(warningAt(chart.location, 'LookupNotFound', message));
  }
  diagnostics.push(...warnings.map(({ code, message }) => warningAt(chart.location, code, message)));
  const { namespace, name, releaseName } = chart;
  const release = { chart: `${namespace}/${name}`, release: `${namespace}/${releaseName}`, deleteHooks: removal.hooks };
  return { templates, declarations: [], diagnostics, release };
}

const nameOf = ({ namespace, name }: Chart): string => `Chart ${namespace}/${name}`;
const isJob = (manifest: Manifest): boolean => groupKindOf(manifest) === 'Job.batch';
const hookEventsOf = (value: Json): string[] => listedIn(value, HELM_HOOK).map((event) => event.toLowerCase());

/** Reads a document as part of an install or upgrade. A hook for other events gives no definition. */
function readInstalled(chart: Chart, object: RenderedObject, location: SourceLocation): Read {
  const listed = hookEventsOf(object.value);
  const events = HOOK_EVENTS.filter((event) => listed.includes(event));
  if (listed.length === 0 || events.length > 0) return readObject(chart, object, events, location);
  if (DELETE_EVENTS.some((event) => listed.includes(event))) return { definitions: [], diagnostics: [] };
  const subject = describeResource({
    kind: stringAt(object.value, 'kind') ?? '',
    name: stringAt(object.value, 'metadata', 'name') ?? object.template,
  });
  const message = `${subject} of ${nameOf(chart)} is not run as a ${listed.join(' or ')} hook. Only install, upgrade and delete hooks are run by gitmada. If you need this hook, run it yourself.`;
  return { definitions: [], diagnostics: [warningAt(location, 'HookNotRun', message)] };
}

/**
 * Reads a document as a delete hook, if it is one. The annotations that call it a hook are replaced, because agents
 * never delete an object that Helm or Argo CD would run only on a deletion.
 */
function readDeleteHook(chart: Chart, { value, template }: RenderedObject, location: SourceLocation): Read {
  const events = DELETE_EVENTS.filter((event) => hookEventsOf(value).includes(event));
  if (events.length === 0 || !isObject(value) || listedIn(value, ARGO_HOOK).includes('Skip'))
    return { definitions: [], diagnostics: [] };
  if (stringAt(value, 'metadata', 'labels', 'app.kubernetes.io/name') === 'gitmada-agent') {
    const message = `The delete hook of ${nameOf(chart)} is not run, because it stops the agent, which would cut the cluster off. Set disableHooks on the Chart.`;
    return { definitions: [], diagnostics: [warningAt(location, 'HookNotRun', message)] };
  }
  const annotations = Object.entries(objectAt(value, 'metadata', 'annotations') ?? {}).filter(
    ([key]) => key !== HELM_HOOK && !key.startsWith('argocd.argoproj.io/'),
  );
  const metadata = { ...objectAt(value, 'metadata'), annotations: Object.fromEntries(annotations) };
  return readObject(chart, { value: { ...value, metadata }, template }, events, location);
}

/** A fault in a delete hook does not refuse the commit, since it keeps nothing from being installed. */
function deleteHooksOf(chart: Chart, read: readonly Read[]): { hooks: ParsedHook[]; diagnostics: Diagnostic[] } {
  const diagnostics = read.flatMap((each) => each.diagnostics);
  const error = diagnostics.find(({ severity }) => severity === 'error');
  if (error) {
    const message = `No delete hook of ${nameOf(chart)} is run, because one is not valid. ${error.message}`;
    return { hooks: [], diagnostics: [{ ...error, severity: 'warning', code: 'HookNotRun', message }] };
  }
  const definitions = read.flatMap((each) => each.definitions).map(asApplied(chart));
  const hooks = byObject(definitions, chart.namespace)
    .flatMap((alike) => (alike.every(isHookJob) ? distinctJobs(alike) : alike))
    .map(({ manifest, events, weight, location }) => {
      const marks = { [ANNOTATIONS.hook]: manifest.metadata.name, [ANNOTATIONS.deleteHook]: 'true' };
      const template = new ParsedTemplate(annotate(withoutMarks(manifest), marks), location, chart.namespace);
      return { events, weight, template };
    });
  return { hooks, diagnostics };
}

/** Validates one rendered document. */
function readObject(
  chart: Chart,
  { value, template: file }: RenderedObject,
  events: Definition['events'],
  location: SourceLocation,
): Read {
  const read: ParsedFile = { templates: [], declarations: [], diagnostics: [] };
  const written = events.length > 0 && isObject(value) ? namedHook(value) : value;
  readDocument(location.file, { value: written, duplicateKeys: [], lineOf: () => location.line }, read);
  const isHarmless = read.templates.every(({ manifest }) => holdsOnlyTokensAndDefaults(manifest, chart));
  const diagnostics = read.diagnostics
    .filter(({ code }) => code !== 'PlainSecret' || !isHarmless)
    .map((found) => forGeneratedSecret(found, value, USE_EXISTING))
    .map((each) => ({ ...each, message: `In ${file} of ${nameOf(chart)}: ${each.message}` }));
  for (const { ref } of read.declarations) {
    const message = `${nameOf(chart)} renders ${describeResource(ref)}, but a chart may not hold objects that configure the fleet. Move the object out of the chart, into a file of the source.`;
    diagnostics.push(errorAt(location, 'NotAllowed', message));
  }
  const isInCrds = events.length === 0 && IN_CRDS.test(file);
  const definitions = read.templates.map(({ manifest }) => {
    const weight = Number(manifest.metadata.annotations?.['helm.sh/hook-weight'] ?? 0);
    return { manifest, location, events, weight: Number.isInteger(weight) ? weight : 0, isInCrds };
  });
  return { definitions, diagnostics };
}

/** Beside its generated password, a Secret often has a user name or a setting that comes from the chart itself. */
function holdsOnlyTokensAndDefaults(secret: Manifest, chart: Chart): boolean {
  if (groupKindOf(secret) !== 'Secret' || tokenFieldsOf(secret).length === 0) return false;
  const given = [chart, ...chart.valuesByCluster].flatMap(({ values }) => scalarsIn(values));
  return valuesOf(secret).every(([, value]) => {
    const text = Buffer.from(value, 'base64').toString();
    const holds = (each: string): boolean =>
      each === text || each === value || (each.length >= SHORTEST_PASSWORD && text.includes(each));
    return isToken(value) || !given.some(holds);
  });
}

const asApplied =
  (chart: Chart) =>
  (definition: Definition): Definition => {
    const { manifest, events } = definition;
    const isHook = events.length > 0;
    const object = withEmptyValues(isHook ? asJob(manifest) : isJob(manifest) ? withRun(manifest) : manifest);
    // A hook's Job is created anew for each run, and never updated.
    const passed = isHook && isJob(object) ? {} : annotationsPassedTo(object, chart.passed);
    return { ...definition, manifest: annotate(object, { ...passed, ...chartAnnotations(chart) }) };
  };

/** One template for each object, and the steps of an install or upgrade. A hook's Job is only in the steps. */
function templatesOf(
  chart: Chart,
  definitions: readonly Definition[],
): { templates: ParsedTemplate[]; hooks: ParsedHook[] } {
  const templates: ParsedTemplate[] = [];
  const hooks: ParsedHook[] = [];
  const parsed = ({ manifest, location, isInCrds }: Definition): ParsedTemplate =>
    new ParsedTemplate(manifest, location, chart.namespace, { isInCrds });
  for (const alike of byObject(definitions, chart.namespace)) {
    const applied = alike.filter(({ manifest }) => !isSkippedHook(manifest));
    for (const job of distinctJobs(applied.filter(isHookJob)))
      hooks.push({ events: job.events, weight: job.weight, template: parsed(job) });
    const winner = winnerOf((applied.length > 0 ? applied : alike).filter((each) => !isHookJob(each)));
    if (!winner) continue;
    const template = parsed(winner);
    templates.push(template);
    for (const each of applied.filter((other) => !isHookJob(other))) {
      const step = stepOf(each, winner);
      if (step)
        hooks.push({ ...step, template: each === winner || winner.events.length === 0 ? template : parsed(each) });
    }
  }
  return { templates, hooks };
}

/** When a hook or a file in `crds/` is applied. An object that is also an ordinary one needs no step after the others. */
function stepOf(definition: Definition, winner: Definition): Omit<ParsedHook, 'template'> | undefined {
  if (definition.isInCrds) return { events: ['pre-install', 'pre-upgrade'], weight: -Infinity };
  const events = definition.events.filter((event) => winner.events.length > 0 || event.startsWith('pre-'));
  return events.length > 0 ? { events, weight: definition.weight } : undefined;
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

function revisionRecordOf(chart: Chart, digests: readonly string[], hooks: readonly ParsedHook[]): ParsedTemplate {
  const data = { revision: digest([chart.namespace, chart.name, chart.run, digests.toSorted()]) };
  const record = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: recordNameOf(chart.name) }, data };
  return new ParsedTemplate(annotate(record, chartAnnotations(chart)), chart.location, chart.namespace, { hooks });
}

function annotate(manifest: Manifest, annotations: Record<string, string>): Manifest {
  return {
    ...manifest,
    metadata: { ...manifest.metadata, annotations: { ...manifest.metadata.annotations, ...annotations } },
  };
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
  return annotate(job, {
    [ANNOTATIONS.run]: digest(withoutValuesIds(fixed.map((field) => valueAt(job, 'spec', field) ?? null))),
  });
}
