import { expect, test } from 'vitest';
import { withoutSubject } from '../../src/status/subjects.js';

test.each([
  ['Job shop/web waits', 'The resource waits'],
  ['Deleting Job shop/web needs approval', 'Deleting the resource needs approval'],
  ['Not yet. The Job shop/web is kept for Job shop/web.', 'Not yet. The resource is kept for the resource.'],
  ['CronJob shop/web has fired', 'CronJob shop/web has fired'],
  ['Waiting for Job shop/web-2 and Job shop/web.v2', 'Waiting for Job shop/web-2 and Job shop/web.v2'],
  ['Job shop/web: quota exceeded', 'quota exceeded'],
  ['From an older agent', 'From an older agent'],
])('after its subject, "%s" is shown as "%s"', (message, shown) => {
  expect(withoutSubject(message, { kind: 'Job', namespace: 'shop', name: 'web' })).toBe(shown);
});
