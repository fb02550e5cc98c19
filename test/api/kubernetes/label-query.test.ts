import { expect, test } from 'vitest';
import { matchesQuery, parseLabelQuery } from '../../../src/api/kubernetes/label-query.js';

const labels = { app: 'web', 'example.com/tier': 'front', rank: '7', blank: '', in: 'in' };

test.each([
  '',
  'app=web',
  ' app == web ',
  'app!=db',
  'other!=x',
  'app in (db, web),rank',
  'app notin(db)',
  '!other',
  'blank=',
  'blank in ()',
  'rank>6,rank<8',
  'example.com/tier=front',
  'in in (in)',
  '!constructor',
])('"%s" matches', (query) => expect(matchesQuery(parseLabelQuery(query), labels)).toBe(true));

test.each(['app=db', 'app!=web', 'other=', '!app', 'app=web,other', 'app notin (a,web)', 'rank>7', 'app<1'])(
  '"%s" does not',
  (query) => expect(matchesQuery(parseLabelQuery(query), labels)).toBe(false),
);

test.each(['=web', 'app=a b', 'app in (a', 'app in a', 'a,,b', '!a=b', 'rank>x', 'a in (b c)', 'a'.repeat(64)])(
  '"%s" is refused',
  (query) => expect(() => parseLabelQuery(query)).toThrow('is not a selector'),
);
