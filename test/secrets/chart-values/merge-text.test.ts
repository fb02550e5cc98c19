import { expect, test } from 'vitest';
import { mergeText } from '../../../src/secrets/chart-values/merge-text.js';
import { Random } from '../../simulation/runtime/random.js';

const ALPHABETS = {
  letters: 'abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789',
  base64: 'abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+/',
  ascii: String.fromCharCode(...Array.from({ length: 94 }, (_, index) => 33 + index)),
};
const pem = (body) => `-----BEGIN CERTIFICATE-----\nMIIC\n${body}\n${body}\n-----END CERTIFICATE-----\n`;

/** Each template gets a setting, which the new render changes, and two generated values. */
const TEMPLATES = {
  'a bare value': (_, first) => first,
  'a certificate': (_, first) => pem(first),
  'an ini file': (port, first, second) => `[db]\nport = ${port}\npassword = ${first}\n[admin]\npassword = ${second}\n`,
  'a file with CRLF': (port, first) => `requirepass ${first}\r\nport ${port}\r\n`,
  'a quoted value': (port, first) => `port: ${port}\npassword: "${first}"\n`,
  'a URL': (port, first) => `postgres://app:${first}@db:${port}/shop`,
  'one line of JSON': (port, first, second) => `{"port":${port},"secret":"${first}","cookie":"${second}","v":${port}}`,
  'a file with a certificate': (port, first, second) => `port: ${port}\nca: |\n${pem(first)}key: ${second}\n`,
  'a new section in front': (port, first) => `${port === 1 ? '' : '[a]\npassword = none\n'}[db]\npassword = ${first}\n`,
};

test.each(Object.keys(TEMPLATES))('%s gets the new settings and keeps the live values', (name) => {
  const random = new Random(1, name);
  const isOneLine = ['a URL', 'one line of JSON'].includes(name);
  for (const alphabet of isOneLine ? [ALPHABETS.letters, ALPHABETS.base64] : Object.values(ALPHABETS)) {
    const draw = () => Array.from({ length: 16 }, () => random.pick([...alphabet])).join('');
    for (let round = 0; round < 100; round++) {
      const [template, live] = [TEMPLATES[name], [draw(), draw()]];
      const { text } = mergeText(template(2, draw(), draw()), template(2, draw(), draw()), template(1, ...live));
      expect(text).toBe(template(2, ...live));
    }
  }
});

test('a value that somebody chose by hand stays, and a part that the cluster lacks is generated', () => {
  expect(mergeText('token-aaaaaa', 'token-bbbbbb', 'hunter2').text).toBe('hunter2');
  expect(mergeText('a = xxxxxx\nb = yyyyyy\n', 'a = zzzzzz\nb = wwwwww\n', 'a = two words\n')).toEqual({
    text: 'a = two words\nb = yyyyyy\n',
    replaced: [['xxxxxx', 'two words']],
  });
});
