import { randomBytes } from 'node:crypto';
import { type Manifest, groupKindOf, keyOfManifest } from '../../api/kubernetes/identity.js';
import type { ChartValues, ValuesRevision } from '../../api/ledger/chart-values.js';
import { replaceTokens, tokenFieldsOf, valuesIdOf } from '../../api/protocol/chart-tokens.js';
import type { LiveValuesReport } from '../../api/protocol/sealed-fields.js';
import { SEALED_FIELD } from '../../api/protocol/secrets.js';
import { chartFieldsOf, valuesIdsIn } from '../../api/protocol/work-contents.js';
import type { Work } from '../../api/protocol/work.js';
import type { Json } from '../../base/json.js';
import { encrypt } from '../../crypto/age.js';
import type { HubAgeKeys } from '../keys.js';
import { paddedJson } from '../padding.js';
import { dataObjectsOf, isGenerated, placeOf, runsOnce, valuesByToken } from './fields.js';
import { keepLive } from './keep-live.js';
import { type LiveValues, recoveredValues, reportedValues } from './live-values.js';
import type { Failure, FindRelease, MaskedRelease, RealField, RealRender } from './masked-release.js';
import { type OpenRevision, openRevision } from './stored.js';

/** One Chart on one cluster, as the latest decision has it. */
export interface ReleaseState {
  readonly chart: string;
  readonly cluster: string;
  readonly stored: ChartValues | undefined;
  /** The Chart's Works that the cluster has. */
  readonly released: readonly Work[];
  /** The lineage ids in the cluster's sealed Works. An object keeps its id for as long as its values stay the same. */
  readonly sealedLineages: readonly string[];
  readonly releaseOf: (id: string) => ReturnType<FindRelease>;
  /** The most that one revision may take. */
  readonly maxBytes: number;
  readonly keys: HubAgeKeys;
  readonly recipient: string;
}

const RECENT_LINEAGES = 20;
const RECENT_MARKS = 100;

/** Ends one operation of a `ReleaseRenderer`. */
class ValuesError extends Error {}

/** Makes the next stored values of one Chart on one cluster. An instance holds plaintext, and is used once. */
export class ReleaseRenderer {
  /** By values id, oldest first. `stored` is absent from a revision that has to be encrypted. */
  readonly #revisions = new Map<string, { open: OpenRevision; isSuperseded?: boolean; stored?: ValuesRevision }>();

  private constructor(private readonly state: ReleaseState) {}

  /** Renders the revisions `ids`, for the objects `wanted`. */
  static render(state: ReleaseState, ids: readonly string[], wanted: readonly Manifest[]): Promise<Outcome> {
    return new ReleaseRenderer(state).#run(async (self) => {
      const recovered = await recoveredValues(/* mutant: recovered-works */ state.released, wanted, state.keys);
      for (const id of ids) await self.#add(id, recovered, wanted);
      return { lineage: self.#nextLineage() };
    });
  }

  /** Takes over the live values that the cluster's agent has reported. */
  static adopt(state: ReleaseState, report: LiveValuesReport): Promise<Outcome> {
    return new ReleaseRenderer(state).#run(async (self) => {
      const live = await reportedValues(report, state, state.released, state.keys);
      if (!live) throw new ValuesError("The agent's report of them is damaged, or is encrypted to another key.");
      const inUse = new Set(state.released.flatMap(({ manifest }) => valuesIdsIn(manifest)));
      for (const id of [...self.#revisions.keys()]) if (!inUse.has(id)) self.#revisions.delete(id);
      // A hook may come from another render than the Secret whose password it uses.
      for (const field of [...self.#revisions.values()].flatMap(({ open }) => open.fields)) {
        const value = live.byToken.get(field.token);
        if (value !== undefined) live.byPlace.set(placeOf(field), value);
      }
      for (const id of self.#revisions.keys()) await self.#adopt(id, live);
      return { lineage: self.#nextLineage(), adopted: report.id };
    });
  }

  /** Encrypts the same values to the hub's first key. */
  static reencrypt(state: ReleaseState): Promise<Outcome> {
    return new ReleaseRenderer(state).#run(() => Promise.resolve({}));
  }

  async #run(change: (self: ReleaseRenderer) => Promise<Partial<ChartValues>>): Promise<Outcome> {
    const { chart, cluster, stored, keys, recipient } = this.state;
    try {
      for (const revision of stored?.revisions ?? []) {
        const open = await openRevision(revision, keys);
        if (!open) throw new ValuesError("The stored values are damaged. Restore the ledger's branch from a backup.");
        const isCurrent = stored?.recipient === recipient;
        this.#revisions.set(revision.id, { ...revision, open, stored: isCurrent ? revision : undefined });
      }
      const changes = await change(this);
      const revisions = await this.#encrypted();
      return { chart, cluster, lineage: this.#nextLineage(), ...stored, ...changes, recipient, revisions };
    } catch (error) {
      if (error instanceof ValuesError) return { failure: error.message };
      throw error;
    }
  }

  async #add(id: string, recovered: LiveValues, wanted: readonly Manifest[]): Promise<void> {
    const release = orThrow(await this.state.releaseOf(id));
    if (!release) throw new ValuesError('The source no longer has that revision of the Chart. Commit a change to it.');
    const previous = /* mutant: previous-objects */ this.#previousObjects(recovered);
    const first = orThrow(await this.#render(release, previous));
    const live = {
      ...recovered,
      byToken: new Map([...this.#fromInstall(first, release), ...this.#stillReleased(id), ...recovered.byToken]),
      byPlace: new Map([...recovered.byPlace, ...this.#fromSameInputs(first)]),
    };
    const fields = await this.#keepLive(first, release, { live, previous, wanted });
    const marks = this.#marksWith(recovered);
    this.#revisions.delete(id);
    this.#revisions.set(id, { open: { ...first, fields, marks } });
  }

  async #adopt(id: string, live: LiveValues): Promise<void> {
    const revision = this.#revisions.get(id);
    if (!revision) return;
    const { open, isSuperseded } = revision;
    // The hub has only old Jobs of this revision left.
    if (isSuperseded && open.fields.every(({ token }) => !live.byToken.has(token))) return;
    const adopted = valuesByToken(await this.#renderForAdoption(id, open, live));
    // What comes from encrypted files is git's to decide, whatever the report has made the chart look up.
    const fields = open.fields.map((field) =>
      isGenerated(field) ? { ...field, value: adopted.get(field.token) ?? field.value } : field,
    );
    this.#revisions.set(id, { open: { ...open, fields, marks: this.#marksWith(live) }, isSuperseded });
  }

  async #renderForAdoption(id: string, open: OpenRevision, live: LiveValues): Promise<readonly RealField[]> {
    const release = orThrow(await this.state.releaseOf(id));
    // A held Work of a revision that the source no longer has cannot be rendered again.
    if (!release) return withLive(open.fields, live);
    const previous = this.#previousObjects(live);
    const wanted = this.state.released.map(({ manifest }) => manifest).filter((each) => valuesIdsIn(each).includes(id));
    const first = await this.#render(release, previous);
    if (!('failure' in first)) return this.#keepLive(first, release, { live, previous, wanted });
    // A chart may refuse a live Secret that lacks one of its keys. An install generates them all.
    const install = { ...release, render: () => release.render({ isUpgrade: false, previous: [] }) };
    return this.#keepLive(orThrow(await install.render()), install, { live, previous, wanted });
  }

  /** A chart that is told of an upgrade may refuse to generate a password, or render an empty one. */
  async #render(release: MaskedRelease, previous: readonly Manifest[]): Promise<RealRender | Failure> {
    const isInstalled = this.#revisions.size > 0 || previous.some((object) => groupKindOf(object) === 'Secret');
    const first = await release.render({ isUpgrade: release.isUpgrade && isInstalled, previous });
    // The masked output may have fields that only an upgrade renders.
    const mayRetry = 'failure' in first && release.isUpgrade && !isInstalled;
    return mayRetry ? release.render({ isUpgrade: true, previous }) : first;
  }

  async #keepLive(
    { fields }: RealRender,
    release: MaskedRelease,
    { live, previous, wanted }: { live: LiveValues; previous: readonly Manifest[]; wanted: readonly Manifest[] },
  ): Promise<readonly RealField[]> {
    const valueOf = (field: RealField): Json | undefined => liveValueOf(field, live);
    if (fields.every((field) => (valueOf(field) ?? field.value) === field.value)) return fields;
    const again = orThrow(await this.#render(release, previous));
    return orThrow(keepLive(fields, again.fields, { valueOf, previous, wanted }));
  }

  /**
   * The values id also changes with a cluster's capabilities and with the hub's key. Neither is an upgrade, so nothing
   * is generated anew.
   */
  #fromSameInputs({ inputs }: RealRender): [string, Json][] {
    const same = [...this.#revisions.values()].find(
      ({ open, isSuperseded }) => !isSuperseded && open.inputs === inputs,
    );
    return same?.open.fields.map((field) => [placeOf(field), field.value]) ?? [];
  }

  /** Helm does not apply an install hook again, so what was generated for it stays through upgrades. */
  #fromInstall({ fields }: RealRender, { installOnly }: MaskedRelease): [string, Json][] {
    const earlier = [...this.#revisions.values()].flatMap(({ open }) => open.fields);
    const byPlace = new Map(earlier.map((field) => [placeOf(field), field.value]));
    return fields.flatMap((field): [string, Json][] => {
      const value = installOnly?.has(field.token) ? byPlace.get(placeOf(field)) : undefined;
      return value === undefined ? [] : [[field.token, value]];
    });
  }

  /** After a revert of a partial upgrade, the objects that it never reached keep their values. */
  #stillReleased(id: string): [string, Json][] {
    const values = valuesByToken(this.#revisions.get(id)?.open.fields ?? []);
    return this.state.released
      .flatMap(({ manifest }) => (runsOnce(manifest) ? [] : chartFieldsOf(manifest)))
      .flatMap(({ token }): [string, Json][] => (valuesIdOf(token) === id ? [[token, values.get(token) ?? null]] : []));
  }

  /**
   * What `lookup` finds: the cluster's Works with their real values. The stored values stand in for objects that the
   * cluster does not have at present, because a hook comes first or the Chart has failed over to another cluster.
   */
  #previousObjects(live: LiveValues): Manifest[] {
    const revisions = [...this.#revisions.values()];
    const current = revisions.flatMap(({ open, isSuperseded }) => (isSuperseded ? [] : open.fields));
    const values = valuesByToken(
      withLive(
        revisions.flatMap(({ open }) => open.fields),
        live,
      ),
    );
    const released = this.state.released
      .filter(({ manifest }) => !runsOnce(manifest) && manifest[SEALED_FIELD] === undefined)
      .map(({ manifest }) => replaceTokens(manifest, (token) => values.get(token)))
      .filter((object) => tokenFieldsOf(object).length === 0);
    const objects = [...dataObjectsOf(withLive(current, live)), ...released, ...live.objects];
    return [...new Map(objects.map((object) => [keyOfManifest(object), object])).values()];
  }

  /** Marks are passed on, since an agent may be offline from an adoption until after the next upgrade. */
  #marksWith({ marks }: LiveValues): string[] {
    const earlier = [...this.#revisions.values()].flatMap(({ open }) => open.marks);
    return [...new Set([...marks, ...earlier])].slice(0, Math.max(RECENT_MARKS, new Set(marks).size));
  }

  #nextLineage(): ChartValues['lineage'] {
    const { stored, sealedLineages } = this.state;
    const recent = stored ? [stored.lineage.id, ...stored.lineage.replaces].slice(0, RECENT_LINEAGES) : [];
    return { id: randomBytes(10).toString('hex'), replaces: [...new Set([...recent, ...sealedLineages])] };
  }

  async #encrypted(): Promise<ValuesRevision[]> {
    const { recipient, maxBytes } = this.state;
    const revisions: ValuesRevision[] = [];
    for (const [id, { open, isSuperseded, stored }] of this.#revisions) {
      const plaintext = stored ? '' : paddedJson(open);
      if (plaintext.length > maxBytes)
        throw new ValuesError('They are too large to store. Make them smaller, or place the Chart on fewer clusters.');
      revisions.push(stored ?? { id, isSuperseded, ciphertext: await encrypt(plaintext, [recipient]) });
    }
    return revisions;
  }
}

export type Outcome = ChartValues | Failure;

function orThrow<Result extends object | undefined>(result: Result | Failure): Result {
  if (result && 'failure' in result) throw new ValuesError(result.failure);
  return result;
}

function liveValueOf(field: RealField, { byToken, byPlace }: LiveValues): Json | undefined {
  return isGenerated(field) ? (byToken.get(field.token) ?? byPlace.get(placeOf(field))) : undefined;
}

function withLive(fields: readonly RealField[], live: LiveValues): RealField[] {
  return fields.map((field) => ({ ...field, value: liveValueOf(field, live) ?? field.value }));
}
