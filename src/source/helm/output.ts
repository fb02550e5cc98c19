import { errorAt, warningAt } from '../../api/diagnostics.js';
import { isSkippedHook } from '../../api/kubernetes/foreign-hooks.js';
import { type Manifest, describeResource, groupKindOf } from '../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import { type Chart, HOOK_EVENTS, chartAnnotations, recordNameOf } from '../../api/source/chart.js';
import { type Json, digest, isObject, objectAt, stringAt, valueAt } from '../../base/json.js';
import { forGeneratedSecret } from '../build/generated-secrets.js';
import { type ParsedFile, readDocument } from '../parse/parse-file.js';
import { type ParsedHook, ParsedTemplate } from '../parse/template.js';
import type { ChartContents } from './contents.js';
import { type HelmOutput, locateTemplate } from './render.js';

const HOOK = 'helm.sh/hook';
const USE_EXISTING = 'Have the chart use an existing Secret, and commit that one encrypted with SOPS and age.';
const IN_CRDS = /^(charts\/[^/]+\/)*crds\//;

/** Turns what Helm rendered into templates. A chart with hooks also gets the record that carries them. */
export function readHelmOutput(
  chart: Chart,
  { objects, schemaSkipped }: HelmOutput,
  contents: ChartContents,
): ParsedFile {
  const name = `Chart ${chart.namespace}/${chart.name}`;
  const output: ParsedFile = { templates: [], declarations: [], diagnostics: [] };
  const hooks: ParsedHook[] = [];
  const marked = (manifest: Manifest): Manifest => annotate(manifest, chartAnnotations(chart));
  const revision: string[] = [];

  for (const { value, template: file } of objects) {
    const location = locateTemplate(file, contents) ?? chart.location;
    const events = hookEventsOf(value);
    const supported = HOOK_EVENTS.filter((event) => events.includes(event));
    const others = events.filter((event) => !supported.some((each) => each === event));
    if (others.length > 0) {
      const object = describeResource({
        kind: stringAt(value, 'kind') ?? '',
        name: stringAt(value, 'metadata', 'name') ?? file,
      });
      const message = `${object} of ${name} is not run as a ${others.join(' or ')} hook. Only install and upgrade hooks are.`;
      output.diagnostics.push(warningAt(location, 'HookNotRun', message));
      if (supported.length === 0) continue;
    }

    const read: ParsedFile = { templates: [], declarations: [], diagnostics: [] };
    const written = supported.length > 0 ? namedHook(value) : value;
    readDocument(location.file, { value: written, duplicateKeys: [], lineOf: () => location.line }, read);
    for (const each of read.diagnostics.map((found) => forGeneratedSecret(found, value, USE_EXISTING)))
      output.diagnostics.push({ ...each, message: `In ${file} of ${name}: ${each.message}` });
    for (const { ref } of read.declarations) {
      const message = `${name} renders ${describeResource(ref)}, which configures the fleet. Move that out of the chart.`;
      output.diagnostics.push(errorAt(location, 'NotAllowed', message));
    }

    for (const { manifest } of read.templates) {
      revision.push(digest(manifest));
      const object = supported.length > 0 ? asJob(manifest) : manifest;
      const isJob = groupKindOf(object) === 'Job.batch';
      const template = new ParsedTemplate(
        marked(isJob && supported.length === 0 ? withRun(object) : object),
        location,
        chart.namespace,
      );
      const weight = Number(manifest.metadata.annotations?.['helm.sh/hook-weight'] ?? 0);
      // A hook that Argo CD was told to skip still counts towards the revision, or the others would run again.
      if (supported.length > 0 && !isSkippedHook(manifest))
        hooks.push({ events: supported, weight: Number.isInteger(weight) ? weight : 0, template });
      else if (IN_CRDS.test(file) && !isSkippedHook(manifest))
        hooks.push({ events: ['pre-install', 'pre-upgrade'], weight: -Infinity, template });
      if (!isJob || supported.length === 0) output.templates.push(template);
    }
  }

  if (hooks.some(({ weight }) => weight > -Infinity)) {
    const data = { revision: digest([chart.namespace, chart.name, chart.run, revision.sort()]) };
    const record = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: recordNameOf(chart.name) }, data };
    output.templates.push(new ParsedTemplate(marked(record), chart.location, chart.namespace, hooks));
  }
  if (schemaSkipped) {
    const message = `The values of ${name} are not checked, because a schema in the chart refers to a URL or another file.`;
    output.diagnostics.push(warningAt(chart.location, 'SchemaSkipped', message));
  }
  return output;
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
 * Gives a hook that has only a `generateName` a name. gitmada appends its own suffix to each run of a hook, so the
 * effect is the same.
 */
function namedHook(value: Json): Json {
  const { generateName, ...metadata } = objectAt(value, 'metadata') ?? {};
  if (!isObject(value) || typeof generateName !== 'string' || metadata.name) return value;
  return { ...value, metadata: { ...metadata, name: generateName.replace(/[.-]+$/, '') } };
}

/**
 * Wraps a hook that is a bare Pod in a Job. Helm waits for such a Pod as it does for a Job, and gitmada can run only a
 * Job exactly once.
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
 * Sets `gitmada.io/run` on a chart's Job to a digest of its immutable fields. Users cannot annotate a Job in someone
 * else's chart, so a change to those fields must start a new run by itself.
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
