import { blockerOf } from '../../kube/admission.js';
import { Superseded } from '../leader/superseded.js';
import type { RecordKind, Records } from '../records.js';
import { Blockage } from './blockage.js';
import type { PendingRecord } from './changes.js';

/** The version that callers are given for a record that has no ConfigMap. */
const NO_CONFIG_MAP = 'fallback';

/** One record whose ConfigMap may be behind the fallback, and what the agent knows about that ConfigMap. */
export class BlockedRecord {
  readonly blockage = new Blockage();
  /** The version that the record's owner holds. It stays the same while the ConfigMap is written in the background. */
  readonly ownersVersion: string;
  /** The record's JSON as last stored in the fallback. */
  json: string | undefined;
  /** The write to the ConfigMap that is in flight. */
  writing: Promise<string> | undefined;
  /** Undefined until the ConfigMap has been read or written. */
  #stored: { readonly json: string | undefined } | undefined;
  /** The JSON of the latest writes that may have happened without our knowing. */
  #inDoubt: readonly string[] = [];

  constructor(
    private readonly records: Records,
    readonly kind: RecordKind,
    readonly name: string,
    /** The ConfigMap's resourceVersion. Undefined if there is none. */
    public version: string | undefined,
  ) {
    this.ownersVersion = version ?? NO_CONFIG_MAP;
  }

  /** What the fallback must hold for the record to have this JSON. Undefined if the ConfigMap certainly has it. */
  pending(json = this.json): PendingRecord | undefined {
    const bases = [...new Set([this.#stored?.json, ...this.#inDoubt])];
    if (json === undefined || bases.every((base) => base === json)) return undefined;
    return { kind: this.kind, name: this.name, json, bases };
  }

  noteStored(stored: { version: string; json: string } | undefined): void {
    this.version = stored?.version;
    this.#stored = { json: stored?.json };
  }

  /** Call when the fallback is gone. A record that changed back to what its ConfigMap holds leaves without a write. */
  leaveFallback(): void {
    this.blockage.clear();
    this.json = this.#stored = undefined;
  }

  /** Reads the ConfigMap, if that has not been done. Throws Superseded if someone else has changed it. */
  async learnStored(): Promise<void> {
    if (this.#isKnown()) return;
    const stored = await this.records.readJson(this.kind, this.name);
    if (this.#isKnown()) return;
    if (stored && stored.version !== this.version && !this.#inDoubt.includes(stored.json))
      throw new Superseded(`ConfigMap ${this.name} was changed by someone else after the agent read it`);
    this.noteStored(stored);
  }

  /** Writes the ConfigMap by compare-and-swap, and returns its new version. Calls must not overlap. */
  write(json: string): Promise<string> {
    const before = this.#inDoubt;
    this.#inDoubt = [...before.slice(-1), json];
    const write = async (): Promise<string> => {
      try {
        const version = await this.records.writeJson(this.kind, this.name, this.version, json);
        this.noteStored({ version, json });
        this.#inDoubt = [];
        this.blockage.clear();
        return version;
      } catch (error) {
        if (blockerOf(error)) this.#inDoubt = before;
        this.blockage.note(error);
        throw error;
      } finally {
        this.writing = undefined;
      }
    };
    return (this.writing = write());
  }

  #isKnown(): boolean {
    return this.#stored !== undefined;
  }
}
