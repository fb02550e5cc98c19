import { expect, test } from 'vitest';
import { isLoopback } from '../../src/base/urls.js';

test.each([
  ['http://localhost:8443', true],
  ['http://hub.localhost', true],
  ['http://127.1', true],
  ['oci://127.0.255.1:5000/charts', true],
  ['http://[0:0:0:0:0:0:0:1]', true],
  ['http://notlocalhost', false],
  ['http://localhost.example.com', false],
  ['http://127.0.0.1.example.com', false],
  ['oci://127.0.0.999', false],
  ['http://10.0.0.1', false],
])('whether %s is on this machine: %s', (url, expected) => {
  expect(isLoopback(new URL(url).hostname)).toBe(expected);
});
