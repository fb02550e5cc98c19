// An object whose update waits for a dependency is kept at the revision that it last had: its drift is repaired, and it
// is scaled. The inventory has only a digest of that revision, and the accepted commit has the new one.
import type { Manifest, ResourceKey } from '../../api/kubernetes/identity.js';
import type { WorkId } from '../../api/protocol/work.js';
import { numberAt } from '../../base/json.js';
import type { WorkSnapshot } from '../../state/work-branch.js';
import type { ApplyResult } from '../apply/results.js';
import { withReplicas } from '../apply/write.js';
import { type DesiredObject, type ServedObject, addressAt, digestOf } from '../desired/desired-state.js';
import type { HandlerContext } from '../handlers/handler.js';
import { triggerWorksOf } from '../restart/triggers.js';

interface Revision {
  /** As in the inventory. */
  readonly digest: string;
  /** Absent if the history of the work branch does not have it. */
  readonly manifest?: Manifest;
  readonly follows?: readonly WorkId[];
}

const replicasOf = (manifest: Manifest): number | undefined => numberAt(manifest, 'spec', 'replicas');

/** Remembers what was applied. After a restart it looks in the work branch's history, but only once a repair is due. */
export class EarlierRevisions {
  readonly #known = new Map<ResourceKey, Revision>();
  readonly #missing = new Map<ResourceKey, { readonly workKey: ResourceKey; readonly digest: string }>();

  get hasMissing(): boolean {
    return this.#missing.size > 0;
  }

  /** Call with each object that has been handled. */
  note({ key, digest, work, follows }: DesiredObject, { inventory }: HandlerContext): void {
    if (inventory.get(key)?.applied?.digest !== digest) return;
    this.#known.set(key, { digest, manifest: work.manifest, follows });
    this.#missing.delete(key);
  }

  forget(key: ResourceKey): void {
    this.#known.delete(key);
    this.#missing.delete(key);
  }

  /** The object at the revision that it last had, with the replica count that it should have now. */
  of(desired: DesiredObject, before: ApplyResult, context: HandlerContext): ServedObject | undefined {
    const { key, workKey, work } = desired;
    const digest = context.inventory.get(key)?.applied?.digest;
    if (digest === undefined || /* mutant: earlier-revision */ work.share) return undefined;
    const known = this.#known.get(key);
    if (known?.digest !== digest) {
      if (mayNeedRepair(desired, before, context)) this.#missing.set(key, { workKey, digest });
      return undefined;
    }
    const type = known.manifest && context.catalog.find(known.manifest);
    if (!known.manifest || !type) return undefined;
    const replicas = replicasOf(work.manifest);
    const manifest = replicas === undefined ? known.manifest : withReplicas(known.manifest, replicas);
    const address = addressAt(key, type);
    return { ...desired, work: { ...work, manifest }, digest, follows: known.follows, address, isEarlier: true };
  }

  /** Looks for the missing revisions in earlier commits, newest first. Returns the objects that were looked for. */
  async search(history: AsyncIterable<WorkSnapshot>): Promise<ResourceKey[]> {
    const asked = [...this.#missing];
    const left = new Map(asked);
    const found = new Map<ResourceKey, Revision>();
    for await (const snapshot of history) {
      for (const [key, { workKey, digest }] of left) {
        const manifest = snapshot.works.get(workKey)?.work.manifest;
        const follows = manifest && triggerWorksOf(manifest, snapshot.works);
        if (manifest && digestOf(manifest, snapshot, follows) === digest) found.set(key, { digest, manifest, follows });
        if (!manifest || found.has(key)) left.delete(key);
      }
      if (left.size === 0) break;
    }
    for (const [key, { digest }] of asked) {
      // The update may have been applied meanwhile.
      if (this.#missing.get(key)?.digest !== digest) continue;
      this.#known.set(key, found.get(key) ?? { digest });
      this.#missing.delete(key);
    }
    return asked.map(([key]) => key);
  }
}

function mayNeedRepair({ key, work }: DesiredObject, before: ApplyResult, { inventory }: HandlerContext): boolean {
  const replicas = replicasOf(work.manifest);
  return (
    before.fingerprint !== inventory.get(key)?.applied?.fingerprint ||
    (replicas !== undefined && replicas !== before.report.wanted)
  );
}
