import { expect, it } from 'vitest';
import { FLUSH, PacketReader, pktLine } from '../../../src/git/protocol/pkt-line.js';
import { hostKeysFor } from '../../../src/git/transport/known-hosts.js';

it('gives a line before it has read the rest, so that a wrong one ends the reading', () => {
  expect(new PacketReader(Buffer.from(`${pktLine('first')}junk`)).lines(FLUSH).next().value).toBe('first');
});

it("keeps all of the data and only the start of a remote's endless talk", () => {
  const talk = pktLine(`\x02${'é'.repeat(30_000)}`).repeat(100);
  const { data, messages } = new PacketReader(Buffer.from(`0006\x01a${talk}0006\x01b${FLUSH}`)).sideBands();
  expect([data.toString(), messages.slice(0, 2)]).toEqual(['ab', 'éé']);
  expect(Buffer.byteLength(messages)).toBeLessThan(2 ** 21);
});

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
