import { describe, expect, it } from 'vitest';
import { applyStage, inStages, interleaveKinds, removalStage } from '../../../src/agent/apply/stages.js';

describe('stages', () => {
  it('put definitions first and webhooks last, and remove custom resources before their operator', () => {
    const keys = [
      '/Namespace//shop',
      '/Secret/shop/a',
      'apps/Deployment/shop/a',
      'example.com/Widget/shop/a',
      'admissionregistration.k8s.io/ValidatingWebhookConfiguration//a',
    ];
    expect(inStages(keys.toReversed(), applyStage)).toEqual([[keys[0]], [keys[1]], [keys[3], keys[2]], [keys[4]]]);
    expect(inStages(keys, removalStage)).toEqual(keys.toReversed().map((key) => [key]));
  });
});

it('spreads each kind over its stage', () => {
  const keys = [...[0, 1].map((n) => `/Service/a/s${n}`), ...[0, 1, 2, 3].map((n) => `apps/Deployment/a/d${n}`)];
  expect(interleaveKinds(keys, (key) => key).map((key) => key.slice(-2))).toEqual(['s0', 'd0', 'd1', 's1', 'd2', 'd3']);
});
