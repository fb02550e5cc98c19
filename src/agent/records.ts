import { z } from 'zod';
import { canonicalJson, stringAt } from '../base/json.js';
import { blockerOf } from '../kube/admission.js';
import type { KubeApi, LiveObject } from '../kube/api.js';
import { CONFIG_MAPS } from '../kube/builtin-types.js';
import { hasStatus } from '../kube/errors.js';
import { MANAGER } from './apply/managers.js';
import { Superseded } from './leader/superseded.js';

const FORMAT = '1';
const RECORD_LABEL = 'gitmada.io/record';

export const RECORD_KINDS = ['accepted', 'inventory', 'runs'] as const;
export type RecordKind = (typeof RECORD_KINDS)[number];

export interface StoredRecord<Value> {
  readonly name: string;
  readonly version: string;
  readonly value: Value;
}

/** Where the inventory, the accepted stamp and the log of started Jobs are kept. */
export type RecordStore = Pick<Records, 'confirmLeadership' | 'read' | 'write'>;

/** The agent's own state in the cluster: JSON documents in ConfigMaps, each written by compare-and-swap. */
export class Records {
  constructor(
    private readonly kube: KubeApi,
    private readonly namespace: string,
    private readonly confirmLease?: () => Promise<unknown>,
  ) {}

  /**
   * Reads the Lease, and throws Superseded unless this agent holds it. The local expiry time is not enough: wiping or
   * restoring the cluster frees the Lease before it expires.
   */
  async confirmLeadership(): Promise<void> {
    await /* mutant: confirm-lease */ this.confirmLease?.();
  }

  /** Throws if any record is damaged. Acting on only some of the records could repeat a Job or undo a change. */
  async read<Value>(kind: RecordKind, schema: z.ZodType<Value>, prefix = ''): Promise<StoredRecord<Value>[]> {
    const records = [];
    const query = { type: CONFIG_MAPS, namespace: this.namespace, labelSelector: `${RECORD_LABEL}=${kind}` };
    for await (const { items } of this.kube.list(query)) {
      for (const item of items.filter(({ metadata }) => metadata.name.startsWith(prefix))) {
        const { name, resourceVersion: version } = item.metadata;
        records.push({ name, version, value: this.#decode(kind, item, schema) });
      }
    }
    return records;
  }

  /** The JSON of one record as it is stored. Throws if the record is damaged. */
  async readJson(kind: RecordKind, name: string): Promise<{ version: string; json: string } | undefined> {
    const object = await this.kube.get({ type: CONFIG_MAPS, namespace: this.namespace, name });
    if (!object) return undefined;
    this.#decode(kind, object, z.unknown());
    return { version: object.metadata.resourceVersion, json: stringAt(object, 'data', 'json') ?? '' };
  }

  /**
   * Replaces the record if it is still at `version`, or creates it if `version` is undefined. Returns the new version.
   */
  write(kind: RecordKind, name: string, version: string | undefined, value: unknown): Promise<string> {
    return this.writeJson(kind, name, version, canonicalJson(value));
  }

  async writeJson(kind: RecordKind, name: string, version: string | undefined, json: string): Promise<string> {
    const { kube, namespace } = this;
    const address = { type: CONFIG_MAPS, namespace, name };
    const data = { format: FORMAT, json };
    const options = { fieldManager: MANAGER };
    const create = (): Promise<LiveObject> => {
      const metadata = { name, namespace, labels: { [RECORD_LABEL]: kind } };
      return kube.create(address, { apiVersion: 'v1', kind: 'ConfigMap', metadata, data }, options);
    };
    const replace = (resourceVersion: string): Promise<LiveObject> =>
      kube.patch(address, { metadata: { resourceVersion }, data }, options).catch(async (error: unknown) => {
        if (!hasStatus(error, 404) || blockerOf(error)) throw error;
        await this.confirmLeadership();
        return create();
      });
    try {
      return (await (version === undefined ? create() : replace(version))).metadata.resourceVersion;
    } catch (error) {
      // A webhook can deny a request with any status.
      if (hasStatus(error, 409) && !blockerOf(error))
        throw new Superseded(`ConfigMap ${namespace}/${name} was changed by someone else after the agent read it`);
      throw error;
    }
  }

  #decode<Value>(kind: RecordKind, object: LiveObject, schema: z.ZodType<Value>): Value {
    const what = `ConfigMap ${this.namespace}/${object.metadata.name}`;
    const format = stringAt(object, 'data', 'format');
    if (Number(format) > Number(FORMAT)) {
      throw new Error(`${what} has format ${format}, and this gitmada reads up to ${FORMAT}. Upgrade the agent.`);
    }
    try {
      return schema.parse(JSON.parse(stringAt(object, 'data', 'json') ?? ''));
    } catch (cause) {
      const remedy =
        kind === 'runs' ? 'and lose only its record of past Jobs' : 'to have the agent rebuild it from the work branch';
      throw new Error(`${what} is damaged. Restore it, or delete it ${remedy}.`, { cause });
    }
  }
}
