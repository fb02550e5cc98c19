import { expect, test } from 'vitest';
import { MESSAGE_LIMIT, stableMessage } from '../../src/kinds/stable-message.js';

test.each([
  ['first\r\n\tsecond \u001b[31mred\u001b[0m\u202e\0', 'first second red'],
  ['expired at 2026-03-04T05:06:07.123Z, renew', 'expired at <time>, renew'],
  ['since 2026-03-04 05:06:07.1 +0000 UTC m=+12.5 now', 'since <time> now'],
  ['expired on Mon, 02 Jan 2026 15:04:05 UTC', 'expired on <time>'],
  ['back-off 5m0s restarting, took 1.5s or 250ms', 'back-off <duration> restarting, took <duration> or <duration>'],
  ['no answer for 5m, last seen 3 minutes ago', 'no answer for <duration>, last seen <duration> ago'],
  ['pvc-0b1f6f0e-5c1d-4c58-9f5b-0d2f6a7e8c9d failed', 'pvc-<id> failed'],
  ['status code: 403, request id: 7XK2M9QW1, denied', 'status code: 403, request id: <id>, denied'],
  ['read tcp 10.1.2.3:51234->52.1.2.3:443: reset', 'read tcp <ip>-><ip>:443: reset'],
  ['Get "http://10.244.0.7:8080/healthz": refused', 'Get "http://<ip>:8080/healthz": refused'],
  ['dial tcp [fd00:10:244::7]:8080 or fd00::1', 'dial tcp <ip>:8080 or <ip>'],
  ['ReplicaSet "web-7d4b9c8f6d" has timed out progressing.', 'ReplicaSet "web-*" has timed out progressing.'],
  ['pods "web-7d4b9c8f6d-x2k9p" is forbidden', 'pods "web-*" is forbidden'],
  ['for pod shop/report-29123456-zzvbq failed', 'for pod shop/report-* failed'],
  ['attempt 3/5 failed 12 times (x7 over 2m)', 'attempt <n> failed <n> times'],
])('what changes between attempts is removed: %s', (text, stable) => {
  expect(stableMessage(text)).toBe(stable);
  expect(stableMessage(stable)).toBe(stable);
});

test.each([
  'clone https://bob:hunter2@git.example.com/a.git failed',
  'clone https://hunter2@git.example.com/a.git failed',
  'postgres://app:p@ss/hunter2@db:5432/shop refused',
  'dial app:hunter2@tcp(db:3306)/shop',
  'GET https://s3.example.com/blob?X-Amz-Signature=hunter2&x=1: 403',
  'Authorization: Bearer hunter2',
  'sent Bearer hunter2.abc',
  'host=db password=hunter2 sslmode=off',
  'DB_PASSWORD="my hunter2"',
  'password: hunter2',
  'DB_PASS=hunter2 and SECRET_KEY_BASE=hunter2',
  'args [--db-password hunter2 --token hunter2]',
  'wrong password "hunter2" for bob',
  'spec.containers[0].env[1].value: Invalid value: "my \\"hunter2": must be ASCII',
  'data[url]: Invalid value: "hunter2": too short',
  'Invalid value: core.EnvVar{Name:"DSN", Value:"hunter2", ValueFrom:nil}',
  'denied {"name":"DSN","value":"hunter2"}',
  `key is ${'Ab1+'.repeat(9)}hunter2==`,
  '{"client_secret": "hunter2"}',
  String.raw`body "{\"token\":\"hunter2\"}"`,
  'bad token: s.hunter2AbCdEfGh123',
  'post https://hooks.slack.com/services/T0/B0/hunter2 failed',
  'got eyJhbGciOiJIUzI1NiJ9.hunter2.sig',
  '-----BEGIN PRIVATE KEY-----\nhunter2\n-----END PRIVATE KEY-----',
  `${'2026-03-04T05:06:07.123456789+00:00 '.repeat(83)}https://b:hunter2${'x'.repeat(100)}@host`,
])('a credential is removed: %s', (text) => {
  expect(stableMessage(text, 5000)).not.toContain('hunter2');
});

test.each([
  'exit code 137, HTTP 503, port 8080',
  'image registry.example.com:5000/team/app:1.2.3.4 not found',
  'image 10.0.0.5:5000/app:2026-01-02 and app:main-4f5bcd7 and app:30s',
  `app:1.2@sha256:${'ab'.repeat(32)} at main@sha1:${'c4'.repeat(20)}`,
  'secret "db-https" not found in k8s on k3s',
  'failed to fetch anonymous token: unexpected status: 401 Unauthorized',
  'cannot get secret: cert-manager/tls-2026',
  'requested: cpu=500m, memory=512Mi, in 10.0.0.0/16',
  'no basic auth credentials, and Basic authentication is off',
  'pod db-0 of ops@example.com',
  'spec.ports[0].name: Invalid value: "HTTP": must be lower case',
  'bypass=true, and --token is required',
  'cannot get /subscriptions/a1/resourceGroups/MC_shop_eu1/providers/Microsoft.Compute/disks',
  'InvalidParameterCombination2WithVeryLongErrorCodeNameHere',
])('what a person needs stays: %s', (text) => {
  expect(stableMessage(text)).toBe(text);
});

test.each(['a', 'a ', '1', '1:', '://', 'a:', 'pod a-', '😀', '1.', 'token: '])(
  'a flood of %j is cut short',
  (unit) => {
    const message = stableMessage(unit.repeat(500_000));
    expect(message.length).toBeLessThanOrEqual(MESSAGE_LIMIT);
    expect(message).not.toMatch(/\p{Cs}/u);
  },
);
