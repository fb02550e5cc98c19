// 15 MB of manifests, in each form that costs the agent memory in another way.
import { createHash } from 'node:crypto';
import { widgetCrd } from '../../support/manifests.js';

export const TOTAL_BYTES = 15e6;

/** `seed` differs for each object and revision, so that neither git nor V8 can share any content. */
export interface Shape {
  readonly count: number;
  readonly isSealed?: boolean;
  make(name: string, bytes: number, seed: string): any;
}

const hash = (text: string) => createHash('sha256').update(text).digest('hex');
const random = (bytes: number, seed: string) => createHash('shake256', { outputLength: bytes }).update(seed).digest();

/** Something like a Grafana dashboard, of about this size once `write` has made it text. */
function dashboard(bytes: number, seed: string, write: (value: object) => string, extra = {}) {
  const panel = (id: number) => ({
    id,
    title: `Panel ${hash(seed + id).slice(0, 8)}`,
    gridPos: { h: 8, w: 12, x: id % 24, y: id },
    targets: [{ expr: `sum(rate(http_requests_total{job="api-${id}"}[5m]))`, refId: 'A' }],
    ...extra,
  });
  const length = Math.ceil((10 * bytes) / Buffer.byteLength(write({ panels: Array(10).fill(panel(100)) })));
  return write({ panels: Array.from({ length }, (_, id) => panel(id)) });
}

const object = (kind: string, name: string, content: object) => ({
  apiVersion: 'v1',
  kind,
  metadata: { name, namespace: 'large' },
  ...content,
});

const configMaps = (write: (value: object) => string, extra = {}, count = 50): Shape => ({
  count,
  make: (name, bytes, seed) => object('ConfigMap', name, { data: { json: dashboard(bytes, seed, write, extra) } }),
});

const binary = (kind: string, field: string): Shape => ({
  count: 50,
  make: (name, bytes, seed) =>
    object(kind, name, { [field]: { blob: random(Math.ceil(bytes * 0.75), seed).toString('base64') } }),
});

/** As in the CRDs of operators, most of the size is descriptions. */
function crd(name: string, bytes: number, seed: string) {
  const definition = widgetCrd(`${name}.example.com`);
  const field = (index: number) => [
    `field${index}`,
    {
      type: 'string',
      description: `Sets "${hash(seed + index)}".\nSee the manual: ${'what it does, and why. '.repeat(8)}`,
    },
  ];
  const properties = Object.fromEntries(Array.from({ length: Math.ceil(bytes / 320) }, (_, index) => field(index)));
  definition.spec.versions[0].schema = { openAPIV3Schema: { type: 'object', properties } };
  return definition;
}

const minified = (value: object) => JSON.stringify(value);

export const SHAPES: Record<string, Shape> = {
  'minified JSON': configMaps(minified),
  'minified JSON of 1 MB each': configMaps(minified, {}, 15),
  'JSON with a trailing space': configMaps((value) => JSON.stringify(value, undefined, 2).replace('\n', ' \n')),
  'JSON inside JSON, with 64-bit integers': configMaps((value) => minified([minified(value)]), { at: 2 ** 60 }),
  'minified JSON with non-ASCII text': configMaps(minified, { description: 'Größe 延迟 🚀\u0085' }),
  binaryData: binary('ConfigMap', 'binaryData'),
  'sealed Secrets': { ...binary('Secret', 'data'), isSealed: true },
  CRDs: { count: 20, make: crd },
};
