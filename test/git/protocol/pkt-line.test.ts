import { expect, it } from 'vitest';
import { FLUSH, PacketReader, pktLine } from '../../../src/git/protocol/pkt-line.js';

it('yields a line before reading the rest, so that a caller can stop at a wrong one', () => {
  expect(new PacketReader(Buffer.from(`${pktLine('first')}junk`)).lines(FLUSH).next().value).toBe('first');
});

it("keeps all of the data and only the start of a server's endless messages", () => {
  const chatter = pktLine(`\x02${'é'.repeat(30_000)}`).repeat(100);
  const { data, messages } = new PacketReader(Buffer.from(`0006\x01a${chatter}0006\x01b${FLUSH}`)).sideBands();
  expect(data.toString()).toBe('ab');
  expect(messages.slice(0, 2)).toBe('éé');
  expect(Buffer.byteLength(messages)).toBeLessThan(2 ** 21);
});
