// Generates random writes to one object, and reduces the result of each to a form that can be compared between
// clusters.
import fc from 'fast-check';
import { fingerprint } from '../../src/agent/live/fingerprint.js';
import { isObject } from '../../src/base/json.js';
import { HOLD, type Scene, answerTo, batch, ownersAfterAdoption, withMetadata } from './subject.js';

export const WIDGET_GROUP = 'random.example.com';
const MANAGERS = ['gitmada', 'gitmada', 'helm', 'bob'];
/** Defaults that the real API server fills in, and the model does not. */
const DEFAULTS = new Set(
  `imagePullPolicy resources terminationMessagePath terminationMessagePolicy dnsPolicy schedulerName securityContext
  terminationGracePeriodSeconds restartPolicy strategy revisionHistoryLimit progressDeadlineSeconds`.split(/\s+/),
);

const some = (fields) => fc.record(fields, { requiredKeys: [], noNullPrototype: true });
const all = (fields) => fc.record(fields, { noNullPrototype: true });
const text = fc.constantFrom('x', 'y');
const count = fc.constantFrom(1, 2);
const orNull = (value) => fc.option(value, { freq: 3 });
const map = (value) => some({ a: value, b: value }).filter((entries) => Object.keys(entries).length > 0);
const finalizers = fc.subarray([HOLD, 'example.com/other'], { minLength: 1 });
const named = (names, fields) =>
  fc
    .subarray(names, { minLength: 1 })
    .chain((chosen) => fc.tuple(...chosen.map((name) => fields.map((rest) => ({ name, ...rest })))));
const containers = named(
  ['main', 'side'],
  fc.record({ image: text, env: named(['A', 'B'], all({ value: text })) }, { requiredKeys: ['image'] }),
);
const labels = { app: 'web' };

/** No controller changes these objects, except for the Deployment's status, which is not compared. */
const KINDS = {
  ConfigMap: { apiVersion: 'v1', body: some({ data: map(text) }), patch: some({ data: orNull(map(orNull(text))) }) },
  Widget: {
    apiVersion: `${WIDGET_GROUP}/v1`,
    body: some({ spec: all({ size: count, nested: map(text), list: fc.subarray(['x', 'y']) }), status: map(text) }),
    patch: some({ spec: some({ size: orNull(count), list: fc.subarray(['x', 'y']) }), status: map(text) }),
  },
  Deployment: {
    apiVersion: 'apps/v1',
    body: fc.tuple(some({ replicas: count, minReadySeconds: count }), containers).map(([spec, containers]) => ({
      spec: {
        ...spec,
        paused: true,
        selector: { matchLabels: labels },
        template: { metadata: { labels }, spec: { containers } },
      },
    })),
    patch: some({ spec: some({ replicas: orNull(count), minReadySeconds: orNull(count) }) }),
  },
  Job: {
    apiVersion: 'batch/v1',
    body: some({ parallelism: count, suspend: fc.boolean(), ttlSecondsAfterFinished: count }).map((spec) => ({
      spec: batch({ ...spec, completions: 2, managedBy: 'example.com/nobody' }).spec,
    })),
    patch: some({ spec: some({ parallelism: count, completions: count, ttlSecondsAfterFinished: orNull(count) }) }),
  },
};

function writesTo(kind: string) {
  const { body, patch } = KINDS[kind];
  const hasOwnVersion = kind !== 'Deployment';
  const common = {
    fieldManager: fc.constantFrom(...MANAGERS),
    dryRun: fc.constantFrom(false, false, false, false, true),
    uid: fc.constantFrom('none', 'none', 'current', 'current', 'first'),
    resourceVersion: hasOwnVersion ? fc.constantFrom('none', 'none', 'none', 'current', 'first') : fc.constant('none'),
  };
  const metadata = some({ labels: map(text), annotations: map(text), finalizers });
  const changes = some({
    labels: map(orNull(text)),
    annotations: orNull(map(orNull(text))),
    finalizers: orNull(finalizers),
  });
  const write = (verb, weight, fields = {}) => ({
    weight,
    arbitrary: all({ verb: fc.constant(verb), ...common, ...fields }),
  });
  return fc.oneof(
    write('apply', 8, { body, metadata }),
    write('patch', 4, { body: patch, metadata: changes }),
    write('create', 2, { body, metadata }),
    write('delete', 1),
    write('takeOver', 1),
    write('status', kind === 'Widget' ? 2 : 0, { body: patch }),
  );
}

export function randomHistories(seed: number, each: number, length: number) {
  return Object.keys(KINDS).flatMap((kind) =>
    fc
      .sample(fc.array(writesTo(kind), { minLength: length, maxLength: length }), {
        seed,
        numRuns: each,
        unbiased: true,
      })
      .map((writes, index) => ({
        object: { apiVersion: KINDS[kind].apiVersion, kind, metadata: { name: `random-${index}` } },
        writes,
      })),
  );
}

function withoutDefaults(value) {
  if (Array.isArray(value)) return value.map(withoutDefaults);
  if (!isObject(value)) return value;
  const entries = Object.entries(value).filter(([key]) => !DEFAULTS.has(key));
  return Object.fromEntries(entries.map(([key, field]) => [key, withoutDefaults(field)]));
}

/** The leaf paths of a managedFields set. Entries for the maps that contain them are not compared. */
function leaves(fields, path = '') {
  return Object.entries(fields).flatMap(([step, below]) => {
    if (step === '.' || DEFAULTS.has(step.slice(2))) return [];
    return Object.keys(below).length > 0 ? leaves(below, `${path}/${step}`) : [`${path}/${step}`];
  });
}

function normalised(live) {
  if (!live) return undefined;
  const { uid, labels, annotations, finalizers, generation, deletionTimestamp, managedFields = [] } = live.metadata;
  const owned = managedFields
    .filter(({ manager }) => MANAGERS.includes(manager))
    .flatMap(({ manager, operation, subresource = '', fieldsV1 }) =>
      leaves(fieldsV1, `${manager} ${operation} ${subresource}`),
    )
    .filter((path) => !/f:(metadata|labels|annotations|finalizers|data|spec|status|nested|env)$/.test(path));
  const shown = {
    ...{ labels, annotations, finalizers: finalizers?.toSorted(), generation, terminating: Boolean(deletionTimestamp) },
    ...{ data: live.data, spec: withoutDefaults(live.spec), status: live.kind === 'Widget' ? live.status : undefined },
    owned: owned.sort(),
  };
  return JSON.parse(JSON.stringify(shown).replaceAll(uid, 'UID'));
}

function send(s: Scene, object, { verb, body, metadata, fieldManager, dryRun }, guard, live) {
  const options = { fieldManager, dryRun };
  if (verb === 'create') return s.create(withMetadata({ ...object, ...body }, metadata), options);
  if (verb === 'apply') return s.apply(withMetadata({ ...object, ...body }, { ...metadata, ...guard }), options);
  if (verb === 'delete') return s.delete(object, { ...guard, uid: guard.uid ?? live?.metadata.uid ?? 'none' });
  if (verb === 'takeOver')
    return s.patch(object, { metadata: { managedFields: live && ownersAfterAdoption(live, object) } }, options);
  const subresource = verb === 'status' ? verb : undefined;
  return s.patch(object, { ...body, metadata: { ...metadata, ...guard } }, { ...options, subresource });
}

/** Returns a function that makes one write, and returns the response and the resulting object. */
export function player(s: Scene, object) {
  let first, current;
  return async (write) => {
    const from = { first, current };
    const guard = Object.fromEntries(
      ['uid', 'resourceVersion'].map((field) => [field, from[write[field]]?.metadata[field]]),
    );
    const answer = await answerTo(send(s, object, write, guard, current));
    const before = current;
    current = await s.get(object);
    first ??= current;
    const changed = (read) => before && current && read(before) !== read(current);
    const isNewVersion = object.kind !== 'Deployment' && changed(({ metadata }) => metadata.resourceVersion);
    return { answer, isNewVersion, hasDrifted: changed(fingerprint), object: normalised(current) };
  };
}
