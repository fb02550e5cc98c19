import { expect, test } from 'vitest';
import { formatView, historyStep, parseView, select } from '../../../src/ui/page/url-state.js';

test('a view survives its URL, and equal views have equal URLs', () => {
  const view = { ...parseView(''), q: 'a, b&c=d #é', resource: 'rbac/Role/shop/<img src=x>' };
  expect(parseView(`?${formatView(view)}`)).toEqual(view);
  expect(formatView(parseView('?cluster=a&by=&q=web'))).toBe('q=web&cluster=a');
  expect(formatView({ ...view, ...select({ rollout: 'shop', cluster: undefined }), q: '' })).toBe('rollout=shop');
});

/** The history after these changes. One that starts with `q` is typed. */
function historyAfter(...queries) {
  const entries = [''];
  let typing;
  for (const query of queries) {
    const next = historyStep(entries.at(-1), query, query === '' || query.startsWith('q') ? 'q' : undefined, typing);
    if (next.step === 'replaceState') entries.pop();
    if (next.step) entries.push(query);
    typing = next.typing;
  }
  return entries;
}

test('history has one entry for each real change, and never two equal ones in a row', () => {
  expect(historyAfter('by=a', 'by=a', 'by=b')).toEqual(['', 'by=a', 'by=b']);
  expect(historyAfter('q=w', 'q=we', 'q=web', 'by=a', 'q=a')).toEqual(['', 'q=web', 'by=a', 'q=a']);
  expect(historyAfter('q=w', '')).toEqual(['', 'q=w', '']);
});
