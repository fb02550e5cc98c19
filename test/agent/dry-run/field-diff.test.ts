import { describe, expect, it } from 'vitest';
import { diffFields } from '../../../src/agent/dry-run/field-diff.js';

const manifest = (kind: string, rest: object, metadata = {}): any => ({
  apiVersion: 'v1',
  kind,
  metadata: { name: 'x', ...metadata },
  ...rest,
});

describe('diffFields', () => {
  it('shows the first 500 differences, and counts the rest', () => {
    const data = (value: string) => Object.fromEntries(Array.from({ length: 502 }, (_, index) => [index, value]));
    const lines = diffFields(
      manifest('ConfigMap', { data: data('old') }),
      manifest('ConfigMap', { data: data('new') }),
    );
    expect([lines.length, lines.at(-1)]).toEqual([501, '… and 2 more fields']);
  });

  it('names list items by name, unless their order changed', () => {
    const pod = (...names: string[]) => manifest('Pod', { spec: { env: names.map((name) => ({ name })) } });
    expect(diffFields(pod('a', 'b'), pod('b'))).toEqual(['- spec.env[a].name: "a"']);
    expect(diffFields(pod('a', 'b'), pod('b', 'a'))).toEqual([
      '~ spec.env[0].name: "a" -> "b"',
      '~ spec.env[1].name: "b" -> "a"',
    ]);
  });

  it("hides a Secret's values, also in kubectl's copy of it", () => {
    const live = manifest('Secret', { data: { 'a.b': 'x' } }, { annotations: { copy: 'x' }, resourceVersion: '1' });
    expect(diffFields(live, manifest('Secret', {}))).toEqual([
      '- data["a.b"]: (hidden)',
      '- metadata.annotations.copy: (hidden)',
    ]);
  });
});
