import { expect, it } from 'vitest';
import { hostKeysFor } from '../../../src/git/transport/known-hosts.js';

it.each([
  ['A*.EX?MPLE', true],
  ['*a*a.example**', true],
  ['*.example,!a*', false],
  ['*.exampl', false],
  ['*.example?', false],
  [`${'*a'.repeat(20)}b`, false],
  ['?'.repeat(1e6), false],
])('matches known_hosts pattern %#', (pattern, isKnown) => {
  const { trusted } = hostKeysFor(`${pattern} ssh-ed25519 AAAA`, { host: `${'a'.repeat(60)}.example`, port: 22 });
  expect(trusted.length > 0).toBe(isKnown);
});
