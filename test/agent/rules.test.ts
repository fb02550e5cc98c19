import { describe, expect, it } from 'vitest';
import { reasonToRefuse } from '../../src/agent/acceptance.js';
import { describeFailure } from '../../src/agent/apply/failures.js';
import { applyStage, inStages, removalStage } from '../../src/agent/apply/stages.js';
import { diffFields } from '../../src/agent/dry-run/field-diff.js';
import { fingerprint } from '../../src/agent/live/fingerprint.js';
import { WorkQueue } from '../../src/agent/work-queue.js';
import { KubeError } from '../../src/kube/errors.js';
import { systemClock } from '../../src/runtime/clock.js';

const manifest = (kind: string, rest: object, metadata = {}): any => ({
  apiVersion: 'v1',
  kind,
  metadata: { name: 'x', ...metadata },
  ...rest,
});

describe('objectionTo', () => {
  const accepted = { fleetId: 'f', cluster: 'edge', membershipId: 'm', epoch: 2, sequence: 5, ledgerCommit: 'c' };

  it.each([
    [{}, {}, undefined],
    [{ epoch: 3, sequence: 1 }, {}, undefined],
    [{ epoch: 1, sequence: 9 }, {}, 'Stale'],
    [{ sequence: 4 }, { adoptFleet: 'f' }, 'Stale'],
    [{ fleetId: 'g' }, { adoptFleet: 'h' }, 'OtherFleet'],
    [{ fleetId: 'g', epoch: 0 }, { adoptFleet: 'g' }, undefined],
    [{ cluster: 'core' }, { adoptFleet: 'f' }, 'WrongCluster'],
    [{ cluster: 'core' }, { cluster: 'core' }, 'OtherCluster'],
    [{ cluster: 'core' }, { cluster: 'core', adoptFleet: 'f' }, undefined],
  ])('takes %j with %j for %s', (stamp, options, reason) => {
    expect(reasonToRefuse({ ...accepted, ...stamp }, accepted, { cluster: 'edge', ...options })?.reason).toBe(reason);
  });
});

describe('stages', () => {
  it('put definitions first and webhooks last, and remove custom resources before their operator', () => {
    const keys = [
      '/Namespace//shop',
      '/Secret/shop/a',
      'apps/Deployment/shop/a',
      'example.com/Widget/shop/a',
      'admissionregistration.k8s.io/ValidatingWebhookConfiguration//a',
    ];
    expect(inStages(keys.toReversed(), applyStage)).toEqual([[keys[0]], [keys[1]], [keys[3], keys[2]], [keys[4]]]);
    expect(inStages(keys, removalStage)).toEqual(keys.toReversed().map((key) => [key]));
  });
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

describe('describeFailure', () => {
  it("keeps only the fields of a Secret's error", () => {
    const causes = [{ field: 'data[pin]', reason: 'FieldValueInvalid', message: 'hunter2' }];
    const text = describeFailure(new KubeError(422, 'Invalid', 'bad hunter2', { causes }), '/Secret/a/b');
    expect(text).toContain('data[pin]: FieldValueInvalid');
    expect(text).not.toContain('hunter2');
  });

  it('is short, and the same for each retry', () => {
    const of = (pointer: string) =>
      describeFailure(new KubeError(422, 'Invalid', `(*int)(${pointer})${'x'.repeat(9000)} why`), '/Pod/a/b');
    expect(of('0xc000123abc')).toBe(of('0xc000999000'));
    expect(of('')).toMatch(/^.{1,1100} why$/);
  });
});

describe('diffFields', () => {
  it('names list items by name, unless their order changed', () => {
    const pod = (...names: string[]) => manifest('Pod', { spec: { env: names.map((name) => ({ name })) } });
    expect(diffFields(pod('a', 'b'), pod('b'))).toEqual(['- spec.env[a].name: "a"']);
    expect(diffFields(pod('a', 'b'), pod('b', 'a'))).toEqual([
      '~ spec.env[0].name: "a" -> "b"',
      '~ spec.env[1].name: "b" -> "a"',
    ]);
  });

  it("hides a Secret's values, also in kubectl's copy of it", () => {
    const live = manifest('Secret', { data: { 'a.b': 'x' } }, { annotations: { copy: 'x' }, resourceVersion: '1' });
    expect(diffFields(live, manifest('Secret', {}))).toEqual([
      '- data["a.b"]: (hidden)',
      '- metadata.annotations.copy: (hidden)',
    ]);
  });
});

describe('Pacing', () => {
  function paced() {
    const time = { now: 0 };
    return { time, pacing: new WorkQueue({ ...systemClock, elapsed: () => time.now, random: () => 0.5 }) };
  }

  it('holds a failed write back, unless the object was replaced', () => {
    const { time, pacing } = paced();
    pacing.recordFailure('key', 'uid');
    expect([pacing.deferWrite('key', 'uid'), pacing.deferWrite('key', undefined), pacing.due()]).toEqual([
      'Failed',
      undefined,
      [],
    ]);
    time.now = 500;
    expect([pacing.deferWrite('key', 'uid'), pacing.due()]).toEqual([undefined, ['key']]);
  });

  it('doubles the wait in a fight, and forgets it after a quiet spell', () => {
    const { time, pacing } = paced();
    const repair = () => {
      pacing.recordWrite('key', true);
      const waitMs = pacing.deferWrite('key', 'uid') ? pacing.msUntilDue() : 0;
      time.now += waitMs;
      return waitMs;
    };
    expect(Array.from({ length: 7 }, repair)).toEqual([0, 0, 0, 0, 1000, 2000, 4000]);
    time.now += 60_000;
    expect(repair()).toBe(0);
  });
});
