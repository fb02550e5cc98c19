import { expect, it } from 'vitest';
import { describeFailure } from '../../../src/agent/apply/failures.js';
import { KubeError } from '../../../src/kube/errors.js';

const described = (message) =>
  describeFailure(Object.assign(Object.create(KubeError.prototype), { status: 400, message }), 'batch/Job/default/j');

it.each([
  ['amd64', '0xc000a1b2c8'],
  ['arm64', '0x4000a1b2c8'],
  ['32-bit arm', '0x2c1e0f0'],
  ['a heap at a random address', '0x3a5f1c2d4e60'],
])('hides a Go pointer from %s, so that a retry is the same report', (_, pointer) => {
  expect(described(`Invalid value: Spec{Grace:(*int64)(${pointer})}`)).toBe('Invalid value: Spec{Grace:(*int64)(0x…)}');
});

it('keeps short numbers and long hashes', () => {
  const message = `Mode:0x1a4, account 0x${'ab'.repeat(20)}`;
  expect(described(message)).toBe(message);
});

it("keeps only the fields of a Secret's error", () => {
  const causes = [{ field: 'data[pin]', reason: 'FieldValueInvalid', message: 'hunter2' }];
  const text = describeFailure(new KubeError(422, 'Invalid', 'bad hunter2', { causes }), '/Secret/a/b');
  expect(text).toContain('data[pin]: FieldValueInvalid');
  expect(text).not.toContain('hunter2');
});

it('is short, and the same for each retry', () => {
  const of = (pointer: string) =>
    describeFailure(new KubeError(422, 'Invalid', `(*int)(${pointer})${'x'.repeat(9000)} why`), '/Pod/a/b');
  expect(of('0xc000123abc')).toBe(of('0xc000999000'));
  expect(of('')).toMatch(/^.{1,1100} why$/);
});

it('names a webhook that cannot be called, in the same words on each retry and for a Secret too', () => {
  const of = (cause: string, key: string) =>
    describeFailure(new KubeError(500, 'InternalError', `failed calling webhook "check.example.com": ${cause}`), key);
  const text = of('read tcp 10.0.0.1:41234->10.0.0.2:443: connection reset by peer', '/ConfigMap/a/b');
  expect(text).toContain('failed calling webhook "check.example.com"');
  expect(of('context deadline exceeded', '/Secret/a/b')).toBe(text);
});

it('names the webhook that denies a Secret, and withholds its reason', () => {
  const error = new KubeError(400, 'Unknown', 'admission webhook "check.example.com" denied the request: hunter2');
  expect(describeFailure(error, '/Secret/a/b')).toContain('admission webhook "check.example.com" denies');
  expect(describeFailure(error, '/Secret/a/b')).not.toContain('hunter2');
});

it('names a conversion webhook that cannot be called, in the same words on each retry', () => {
  const of = (port: number) =>
    described(`conversion webhook for example.com/v1, Kind=Widget failed: Post "https://a": read tcp 10.0.0.1:${port}`);
  expect(of(41234)).toContain('conversion webhook for example.com/v1, Kind=Widget');
  expect(of(41234)).toBe(of(41235));
});

it('lists several causes in one order, whichever the API server chose', () => {
  const invalid = (...fields: string[]) => {
    const causes = fields.map((field) => ({ field, message: 'Required value' }));
    const message = `Widget "w" is invalid: [${fields.map((field) => `${field}: Required value`).join(', ')}]`;
    return new KubeError(422, 'Invalid', message, { causes });
  };
  for (const key of ['example.com/Widget/a/w', '/Secret/a/b'])
    expect(describeFailure(invalid('b', 'a'), key)).toBe(describeFailure(invalid('a', 'b'), key));
  expect(describeFailure(invalid('b', 'a'), 'example.com/Widget/a/w')).toBe(invalid('a', 'b').message);
  expect(described('failed: errors:\n  .b: expected string\n  .a: expected string')).toBe(
    'failed: errors:\n  .a: expected string\n  .b: expected string',
  );
});
