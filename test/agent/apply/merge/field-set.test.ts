import { describe, expect, it } from 'vitest';
import { FieldSet, valueAtPath } from '../../../../src/agent/apply/merge/field-set.js';
import { packFields, unpackFields } from '../../../../src/agent/apply/merge/remembered-fields.js';
import { Inventory } from '../../../../src/agent/inventory.js';
import { canonicalJson, digest } from '../../../../src/base/json.js';

const FIELDS = {
  'f:spec': { 'f:ports': { 'k:{"port":80,"protocol":"TCP"}': { '.': {}, 'f:port': {} } }, 'f:a.b': {} },
};

describe('a field set', () => {
  it('is written back as it was read', () => {
    expect(FieldSet.parse(FIELDS).toFieldsV1()).toEqual(FIELDS);
  });

  it('finds an item without its key only under the empty key', () => {
    const secrets = [{}];
    expect(valueAtPath(secrets, ['k:{"name":""}'])).toBe(secrets[0]);
    expect(valueAtPath(secrets, ['k:{"name":"a"}'])).toBeUndefined();
  });

  it('tells a port without a protocol from the UDP port of that number', () => {
    const ports = [{ port: 53 }];
    expect(valueAtPath(ports, ['k:{"port":53,"protocol":"TCP"}'])).toBe(ports[0]);
    expect(valueAtPath(ports, ['k:{"port":53,"protocol":"UDP"}'])).toBeUndefined();
  });
});

describe("the inventory's record of fields", () => {
  const manyFields = (count: number, salt = 0) =>
    Object.fromEntries(Array.from({ length: count }, (_, index) => [`f:${digest([salt, index])}`, {}]));

  it('holds the same fields after packing', () => {
    expect(unpackFields(packFields(FIELDS)!).toFieldsV1()).toEqual(FIELDS);
  });

  it('is not kept for an object with thousands of fields', () => {
    expect(packFields(manyFields(5000))).toBeUndefined();
  });

  it('never makes a shard too large for a ConfigMap', async () => {
    const stored: any[] = [];
    const records: any = { read: async () => [], write: async (...args) => String(stored.push(args[3])) };
    const inventory = await Inventory.load(records);
    const name = (length: number) => 'x'.repeat(length);
    for (let index = 0; index < 500; index++) {
      const fields = packFields(manyFields(index === 0 ? 1 : index % 2 ? 30 : 300, index));
      const applied = { digest: name(20), fingerprint: name(40), generation: 1e6, fields };
      const entry = { apiVersion: name(260), plural: name(63), fleet: name(36), membership: name(36), uid: name(36) };
      inventory.set(`${name(253)}/${name(63)}/${name(63)}/${name(250)}${index}`, { ...entry, applied });
    }
    await inventory.flush();
    expect(stored).toHaveLength(1);
    expect(canonicalJson(stored[0]).length).toBeLessThan(2 ** 20);
    expect(Object.values<any>(stored[0]).filter(({ applied }) => applied.fields)).toHaveLength(251);
  });
});
