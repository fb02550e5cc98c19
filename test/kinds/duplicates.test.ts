import { describe, expect, it } from 'vitest';
import { withoutShadowedVariables } from '../../src/kinds/duplicates.js';
import { load } from '../source/fixtures.js';

const pod = (pairs: string) => {
  const env = pairs.split(' ').map((pair) => ({ name: pair.split('=')[0], value: pair.split('=')[1] }));
  return { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'a' }, spec: { containers: [{ name: 'app', env }] } };
};

describe('a variable that is defined twice', () => {
  it.each([
    ['A=1 B=2 A=3', 'B=2 A=3'],
    ['A=1 A=2 A=3 B=$(A)', 'A=3 B=$(A)'],
    ['A=1 B=$(A) A=2', 'A=1 B=$(A) A=2'],
    ['PATH=/old PATH=/bin PATH=$(PATH):/opt', 'PATH=/bin PATH=$(PATH):/opt'],
  ])('in %s is applied as %s', (written, applied) => {
    expect(withoutShadowedVariables(pod(written))).toEqual(pod(applied));
  });

  it('draws a warning at the definition that wins', async () => {
    const text = `apiVersion: apps/v1
kind: Deployment
metadata: { name: web }
spec:
  template:
    spec:
      containers:
        - name: app
          env:
            - { name: MODE, value: default }
            - { name: MODE, value: mine }
`;
    const { diagnostics } = await load({ 'a.yaml': text });
    expect(diagnostics).toMatchObject([{ severity: 'warning', code: 'DuplicateVariable', file: 'a.yaml', line: 11 }]);
  });
});
