import { unpackFields } from '../../../src/agent/apply/merge/remembered-fields.js';
import type { App, HandEdit } from '../history/history.js';
import type { ModelCluster } from '../model/cluster.js';
import { REVISION, keyOfApp } from './source.js';

const PREFIX = 'example.com/only-in-';

/** The annotation that only one revision of an app with `dropsFields` has. */
export const fieldOfRevision = (revision: string) => PREFIX + revision;

export function editByHand(actor: string, model: ModelCluster, app: App, how: HandEdit): boolean {
  const key = keyOfApp(app);
  const object: any = model.get(key);
  if (!object) return false;
  const patch = (body: any, manager: string) => Boolean(model.patch(actor, key, body, manager));
  if (how === 'add-command') {
    const containers = object.spec?.template.spec.containers.map((each) => ({ ...each, command: ['sleep'] }));
    return Boolean(containers) && patch({ spec: { template: { spec: { containers } } } }, 'kubectl-edit');
  }

  // These two take a field out of our `managedFields` entry. The inventory is then the only record of it, and is stored
  // a moment after the apply.
  const field = fieldOfRevision(object.metadata.annotations?.[REVISION]);
  if (!isInInventory(model, key, field)) return false;
  if (how === 'edit-field') return patch({ metadata: { annotations: { [field]: 'edited' } } }, 'kubectl-annotate');
  const managedFields = object.metadata.managedFields.map((entry) =>
    entry.manager === 'gitmada' ? { ...entry, manager: `backup-${object.metadata.resourceVersion}` } : entry,
  );
  return patch({ metadata: { managedFields } }, 'backup');
}

function isInInventory(model: ModelCluster, key: string, field: string): boolean {
  const shards: any[] = model
    .objects('ConfigMap')
    .filter(({ metadata }) => metadata.name.startsWith('gitmada-inventory'));
  const packed = shards.map(({ data }) => JSON.parse(data.json)[key]?.applied?.fields).find(Boolean);
  return packed !== undefined && unpackFields(packed).has(['f:metadata', 'f:annotations', `f:${field}`]);
}

/** What a hand edit, or an earlier revision, has left in an object. */
export function leftoverIn(object: any): string | undefined {
  if (object.spec?.template?.spec.containers[0].command) return 'still has the command that was added by hand';
  const { annotations } = object.metadata;
  const stale = Object.keys(annotations).find(
    (key) => key.startsWith(PREFIX) && key !== fieldOfRevision(annotations[REVISION]),
  );
  return stale && `still has ${stale}`;
}
