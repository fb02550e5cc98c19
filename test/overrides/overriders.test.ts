import { describe, expect, it } from 'vitest';
import { overriders } from '../../src/api/source/schemas/overriders.js';
import { overrideImage } from '../../src/overrides/image.js';
import { editsOf } from '../../src/overrides/overriders.js';
import { patched } from '../../src/overrides/patch.js';
import { deployment } from '../support/manifests.js';

const DIGEST = `sha256:${'ab'.repeat(32)}`;

const overridden = (manifest, written) =>
  editsOf(overriders.parse(written)).reduce((result, { apply }) => apply(result), manifest);

it.each([
  ['shop/web:1', 'Registry', 'replace', 'mirror.test', 'mirror.test/shop/web:1'],
  ['old.test:5000/web:1', 'Registry', 'replace', 'mirror.test', 'mirror.test/web:1'],
  ['localhost/web', 'Registry', 'add', ':5000', 'localhost:5000/web'],
  ['old.test/shop/web', 'Registry', 'remove', undefined, 'shop/web'],
  ['old.test/shop/web:1', 'Repository', 'replace', 'api', 'old.test/api:1'],
  ['web:1', 'Repository', 'add', '-arm', 'web-arm:1'],
  ['web', 'Tag', 'replace', '2', 'web:2'],
  ['web:1', 'Tag', 'add', '-slim', 'web:1-slim'],
  ['web:1', 'Tag', 'remove', undefined, 'web'],
  ['web:1', 'Tag', 'replace', DIGEST, `web@${DIGEST}`],
  [`web:1@${DIGEST}`, 'Tag', 'replace', '2', 'web:2'],
  ['web:1', 'Tag', 'replace', 'not a tag', 'web:1'],
  ['Web:1', 'Tag', 'replace', '2', undefined],
])('overrides the image %s: %s %s %s', (image, component, operator, value, expected) => {
  expect(overrideImage(image, { component, operator, value })).toBe(expected);
});

describe('a JSON patch', () => {
  const document = Object.freeze({ list: Object.freeze(['a', 'b']), 'x/y': 1 });

  it.each([
    ['add', '/list/0', { list: ['new', 'a', 'b'] }],
    ['add', '/list/-', { list: ['a', 'b', 'new'] }],
    ['add', '/list/-1', { list: ['a', 'b', 'new'] }],
    ['replace', '/list/-1', { list: ['a', 'new'] }],
    ['remove', '/list/0', { list: ['b'] }],
    ['replace', '/x~1y', { 'x/y': 'new' }],
    ['add', '/key', { key: 'new' }],
  ])('does %s at %s', (operator, path, changed) => {
    expect(patched(document, path, operator, 'new')).toEqual({ ...document, ...changed });
  });

  it.each([
    ['add', '/list/3', 'the list has 2 items'],
    ['add', '/no/key', '/no does not exist. Add it first'],
    ['replace', '/key', '/key does not exist. Use "add"'],
    ['remove', '/list/-', 'the list has 2 items'],
  ])('refuses to %s at %s', (operator, path, message) => {
    expect(() => patched(document, path, operator, 'new')).toThrow(message);
  });
});

it.each([
  ['add', 'main', ['-v', '-q', '-v']],
  ['remove', 'main', ['-q']],
  ['add', 'sidecar', ['-v', '-q']],
])('does %s on the arguments of the container %s', (operator, containerName, expected) => {
  const web = deployment('web', 1, { containers: [{ name: 'main', image: 'web', args: ['-v', '-q'] }] });
  const { spec } = overridden(web, { argsOverrider: [{ containerName, operator, value: ['-v'] }] });
  expect(spec.template.spec.containers[0].args).toEqual(expected);
});

it.each([
  ['add', { kept: '1', old: '2', new: '2' }],
  ['replace', { kept: '1', old: '2' }],
  ['remove', { kept: '1' }],
])('does %s on labels', (operator, expected) => {
  const web = deployment('web', 1, { metadata: { labels: { kept: '1', old: '1' } } });
  const { metadata } = overridden(web, { labelsOverrider: [{ operator, value: { old: '2', new: '2' } }] });
  expect(metadata.labels).toEqual(expected);
});

it('applies plaintext last, wherever it is written', () => {
  const { spec } = overridden(deployment('web', 1), {
    plaintext: [{ path: '/spec/template/spec/containers/0/image', operator: 'replace', value: 'final:1' }],
    imageOverrider: [{ component: 'Tag', operator: 'replace', value: '2' }],
  });
  expect(spec.template.spec.containers[0].image).toBe('final:1');
});
