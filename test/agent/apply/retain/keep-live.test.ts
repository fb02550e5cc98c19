import { describe, expect, it } from 'vitest';
import { withLiveValues } from '../../../../src/agent/apply/retain/keep-live.js';
import { ignoredFieldsOf } from '../../../../src/api/kubernetes/ignored-fields.js';

/** The body for a manifest with this content, given the live content and what its managers own. */
function body(pointers: string, wanted: object, live: object, fieldsV1 = {}) {
  const head = { apiVersion: 'v1', kind: 'Thing' };
  const metadata = { name: 'a', annotations: { 'gitmada.io/ignore-fields': pointers } };
  const manifest: any = { ...head, metadata, ...wanted };
  const object: any = { ...head, metadata: { ...metadata, managedFields: [{ fieldsV1 }] }, ...live };
  const { apiVersion, kind, ...rest } = withLiveValues(manifest, object, ignoredFieldsOf(manifest)) as any;
  return rest;
}

describe('maps', () => {
  it.each([
    ['a changed value', '/spec/a', { a: 1, b: 1 }, { a: 2, b: 2 }, { a: 2, b: 1 }],
    ['a removal', '/spec/a', { a: 1, b: 1 }, { b: 1 }, { b: 1 }],
    ['an addition', '/spec/a', { b: 1 }, { a: 2, b: 1, c: 1 }, { a: 2, b: 1 }],
    ['an escaped key', '/spec/x~1y~0z', { 'x/y~z': 1 }, { 'x/y~z': 2 }, { 'x/y~z': 2 }],
    ['a numeric key', '/spec/80', { 80: 'a' }, { 80: 'b' }, { 80: 'b' }],
    ['the removal of the last key', '/spec/m/a', { m: { a: 1 }, b: 1 }, { b: 1 }, { b: 1 }],
    ['a parent that git adds', '/spec/m/a', { m: { a: 1, b: 1 } }, {}, { m: { a: 1, b: 1 } }],
    ['a parent that git removes', '/spec/probe/delay', { b: 1 }, { probe: { delay: 1, path: '/' } }, { b: 1 }],
    ['a parent that others add', '/spec/m/a', { m: null }, { m: { a: 1 } }, { m: { a: 1 } }],
    ['labels that git lacks', '/spec/labels/a', {}, { labels: { a: '1', b: '1' } }, { labels: { a: '1' } }],
    [
      'entries that git adds and removes',
      '/spec/pools/*/size',
      { pools: { a: { size: 1 }, c: { size: 1 } } },
      { pools: { a: { size: 2 }, b: { size: 2 } } },
      { pools: { a: { size: 2 }, c: { size: 1 } } },
    ],
  ])('with %s', (_, pointers, wanted, live, expected) => {
    expect(body(pointers, { spec: wanted }, { spec: live }).spec).toEqual(expected);
  });

  it("never take gitmada's own keys from the live object", () => {
    const annotations = { 'gitmada.io/ignore-fields': '/metadata/labels, /metadata/annotations/*' };
    const wanted = { name: 'a', annotations, labels: { 'gitmada.io/fleet': 'f', team: 'a' } };
    const live = { name: 'a', annotations: { 'gitmada.io/hold': 'false', note: 'x' }, labels: { team: 'b' } };
    expect(body('', { metadata: wanted }, { metadata: live }).metadata).toEqual({
      name: 'a',
      annotations: { ...annotations, note: 'x' },
      labels: { 'gitmada.io/fleet': 'f', team: 'b' },
    });
  });
});

describe('lists', () => {
  /** Each manifest element has the weight 0, and each live one its index plus 1. Returns the weights of the body. */
  const weights = (wanted: object[], live: object[], pointer = '/list/*/weight', fields = {}) =>
    body(
      pointer,
      { list: wanted.map((item) => ({ ...item, weight: 0 })) },
      { list: live.map((item, index) => ({ ...item, weight: index + 1 })) },
      fields,
    ).list.map(({ weight }) => weight);
  const named = (...names: string[]) => names.map((name) => ({ name, port: 80 }));
  const subset = (name: string) => ({ destination: { host: 'web', subset: name, port: { number: 80 } } });
  const rule = (value: string, backend = 'web', more = {}) => ({
    matches: [{ path: { type: 'PathPrefix', value } }],
    backendRefs: [{ name: backend }],
    ...more,
  });

  it.each([
    ['reordered, added and removed', named('c', 'new', 'a'), named('a', 'b', 'c'), [3, 0, 1]],
    ['replaced in place', named('a', 'new'), named('a', 'b'), [1, 0]],
    ['edited', [{ name: 'a', port: 81, mode: 'x' }], [{ name: 'a', port: 80, mode: 'y' }], [1]],
    [
      'of one name',
      [81, 80].map((port) => ({ name: 'a', port })),
      [80, 81].map((port) => ({ name: 'a', port })),
      [2, 1],
    ],
    ['with a nested key', ['v3', 'v1'].map(subset), ['v1', 'v2'].map(subset), [0, 1]],
    [
      'with an unusual key',
      [
        { to: 'b', ms: 9 },
        { to: 'c', ms: 5 },
      ],
      [
        { to: 'a', ms: 5 },
        { to: 'b', ms: 5 },
      ],
      [2, 0],
    ],
    ['without a key, behind a similar new one', [rule('/new'), rule('/a')], [rule('/a')], [0, 1]],
    ['without a key, edited', [rule('/b', 'api'), rule('/c')], [rule('/a'), rule('/b', 'api')], [2, 1]],
    ['without a key, replaced', [rule('/b', 'api')], [rule('/a')], [0]],
    ['that gain a name', [rule('/a', 'web', { name: 'main' })], [rule('/a')], [1]],
    ['that have defaults', [{ backendRefs: [{ name: 'web' }] }, rule('/a')], [rule('/a'), rule('/')], [2, 1]],
    ['that are all alike', [{}, {}, {}], [{}, {}], [1, 2, 0]],
  ])('keep each value with its element: %s', (_, wanted, live, expected) => {
    expect(weights(wanted, live)).toEqual(expected);
  });

  it("go by the API server's keys where it has any", () => {
    const fields = { 'f:list': { 'k:{"port":53,"protocol":"TCP"}': {} } };
    const live = [
      { name: 'a', port: 53, protocol: 'UDP' },
      { name: 'b', port: 53, protocol: 'TCP' },
    ];
    const wanted = [
      { name: 'c', port: 53 },
      { name: 'd', port: 53, protocol: 'UDP' },
      { name: 'b', port: 54 },
    ];
    expect(weights(wanted, live, undefined, fields)).toEqual([2, 1, 0]);
  });

  it("take an index as the manifest's", () => {
    expect(weights(named('a', 'b'), named('sidecar', 'a', 'b'), '/list/0/weight')).toEqual([2, 0]);
    expect(body('/args/1, /args/2', { args: ['a', 'b'] }, { args: ['x', 'y', 'z', 'w'] }).args).toEqual([
      'a',
      'y',
      'z',
    ]);
  });

  it('are ignored whole by a final *', () => {
    expect(body('/list/*', { list: named('a') }, { list: named('b', 'c') }).list).toEqual(named('b', 'c'));
  });
});
