import { expect, test } from 'vitest';
import { KubeError } from '../../src/kube/errors.js';
import { serializeError } from '../../src/runtime/logger.js';

test('a logged error shows its type, reason and message, but not its details or cause', () => {
  const error = new KubeError(422, 'Invalid', 'Secret a is invalid', { value: 'hunter2' }, { cause: Error('hunter2') });
  expect(serializeError(error)).toEqual({ type: 'KubeError', reason: 'Invalid', message: 'Secret a is invalid' });
});

test('a programming error keeps its stack trace', () => {
  expect(serializeError(new TypeError('x is not a function')).stack).toContain('logger.test.ts');
});

test('a thrown value that is no Error is logged as text', () => {
  expect(serializeError('stopped')).toEqual({ message: 'stopped' });
});
