import { expect, test } from 'vitest';
import { customHealth, health } from '../../../src/kinds/health/health.js';
import { builtInScope } from '../../../src/kinds/scope.js';
import { readVectors } from '../../support/vectors.js';

// The objects and their labels are the Argo Authors', from Argo CD's tests (Apache-2.0).
const vectors = readVectors('health');

const withoutTable = (live) =>
  builtInScope(live) || live.metadata.deletionTimestamp ? health(live) : customHealth(live, undefined);

test.skipIf(!vectors).each([
  ['with the table', health, 0.1, 0.05],
  ['by the conventions alone', withoutTable, 0.35, 0.08],
])("few of Argo CD's fixtures are misjudged %s", (_, judge, mostFalsePasses, mostFalseAlarms) => {
  const shareWrong = (isHealthy: boolean): number => {
    const cases = vectors.filter(({ expected }) => (expected === 'Healthy') === isHealthy);
    return cases.filter(({ object }) => (judge(object).health === 'Healthy') !== isHealthy).length / cases.length;
  };
  expect(shareWrong(false)).toBeLessThanOrEqual(mostFalsePasses);
  expect(shareWrong(true)).toBeLessThanOrEqual(mostFalseAlarms);
});
