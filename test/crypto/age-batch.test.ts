import { expect, test } from 'vitest';
import { batchEncrypter } from '../../src/crypto/age-batch.js';
import { decrypt } from '../../src/crypto/age.js';
import { useKeys } from '../secrets/keys.js';

const { key, open } = useKeys();
const CHUNK = 64 * 1024;
const jsonOf = (length) => JSON.stringify('x'.repeat(length - 2));

test("age itself, and the agent's library, open files of any length with each recipient's key", async () => {
  const encrypt = await batchEncrypter([key('a').recipient, key('b').recipient]);
  const identities = key('b').text.match(/AGE-SECRET-KEY-\w+/);
  // The first three end the armor's last line in each way that base64 can.
  for (const length of [2, 3, 4, CHUNK - 1, CHUNK, CHUNK + 1, 2 * CHUNK]) {
    const file = encrypt(jsonOf(length));
    expect(JSON.stringify(open(file, 'a'))).toBe(jsonOf(length));
    expect(String(await decrypt(file, identities))).toBe(jsonOf(length));
  }
  for (let length = 0; length <= 48; length++)
    expect(await decrypt(encrypt('x'.repeat(length)), identities)).toHaveLength(length);
  expect(() => open(encrypt('1'), 'c')).toThrow(/no identity matched/);
});

test('no two files share a nonce or a key stream', async () => {
  const encrypt = await batchEncrypter([key('a').recipient]);
  const [first, second] = [1, 2].map(() => Buffer.from(encrypt('x'.repeat(16)).replace(/-----.*/g, ''), 'base64'));
  for (const start of [-48, -32])
    expect(first.subarray(start).subarray(0, 16)).not.toEqual(second.subarray(start).subarray(0, 16));
});

test('a recipient that is no key is refused without being quoted', async () => {
  await expect(batchEncrypter(['AGE-SECRET-KEY-1OOPS'])).rejects.toThrow(/^One of the recipients is not a usable/);
});
