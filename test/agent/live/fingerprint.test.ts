import { describe, expect, it } from 'vitest';
import { fingerprint } from '../../../src/agent/live/fingerprint.js';

const manifest = (kind: string, rest: object, metadata = {}): any => ({
  apiVersion: 'v1',
  kind,
  metadata: { name: 'x', ...metadata },
  ...rest,
});

describe('fingerprint', () => {
  const fieldsV1 = { 'f:spec': { 'f:replicas': {}, 'f:ports': { 'k:{"port":80}': { '.': {}, 'f:name': {} } } } };
  const of = (spec: object, kind = 'Service') =>
    fingerprint(manifest(kind, { spec }, { managedFields: [{ manager: 'gitmada', operation: 'Apply', fieldsV1 }] }));
  const ports = [{ port: 80, name: 'web' }];

  it('follows the values of our fields alone', () => {
    expect(of({ ports: [{ port: 81 }, { ...ports[0], nodePort: 1 }], replicas: 3, type: 'x' })).toBe(of({ ports }));
    expect(of({ ports: [{ port: 80, name: 'other' }] })).not.toBe(of({ ports }));
  });

  it("holds nothing of a Secret's values", () => {
    expect(of({ ports }, 'Secret')).toBe(of({}, 'Secret'));
  });
});
