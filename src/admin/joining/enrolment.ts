import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import { agentKeysOf } from '../../api/protocol/cluster-access.js';
import { recipientsOf } from '../../api/protocol/secrets.js';
import type { Cluster } from '../../api/source/cluster.js';
import type { PublicKey } from '../../crypto/ssh-keys.js';
import { type ClusterFields, blankCluster } from './cluster-files.js';
import { type KeyPair, type KeyStore, generateKeys } from './key-store.js';
import { type Site, annotationsOf } from './site.js';

export type JoinStep = 'Join' | 'Rotate' | 'Retire';

/** What becomes of one site. */
export interface Enrolment {
  readonly cluster: ClusterFields;
  /** Its folder in the key store. */
  readonly owner: string;
  /** As the Cluster will list them: oldest first. */
  readonly keys: readonly PublicKey[];
  /** Still to be saved. */
  readonly newKeys?: KeyPair;
}

/** Writes nothing. Each step changes nothing when it is repeated. */
export async function enrol(
  site: Site,
  known: Cluster | undefined,
  step: JoinStep,
  store: KeyStore,
): Promise<Enrolment> {
  const { name } = site;
  const owner = `clusters/${name}`;
  const base = known ?? blankCluster(name);
  const listed = (known && agentKeysOf(known)) ?? [];
  const newest = listed.at(-1);
  if (step !== 'Join' && newest === undefined)
    throw new Error(`${name} has no keys yet. Run "gitmada join ${name}" first. Nothing was written.`);

  const annotations = { ...base.annotations, ...Object.fromEntries(annotationsOf(site)) };
  let keys = listed;
  let made: KeyPair | undefined;
  // A rotation whose new keys are not on this machine cannot be finished here, so it starts again.
  if (newest === undefined || (step === 'Rotate' && (listed.length === 1 || !store.has(owner, newest)))) {
    made = await generateKeys(`gitmada-agent-${name}`);
    keys = [...listed, made.publicKey];
    const lines = [annotations[ANNOTATIONS.agentKeys]?.trim() ?? [], made.publicKey].flat();
    annotations[ANNOTATIONS.agentKeys] = lines.join('\n');
    annotations[ANNOTATIONS.ageRecipients] = [...recipientsOf(base), made.recipient].join(', ');
  } else if (step === 'Retire' && listed.length > 1) {
    if (!store.has(owner, newest))
      throw new Error(`The newest keys of ${name} are not in ${store.dir}. Check --keys-dir. Nothing was written.`);
    keys = [newest];
    annotations[ANNOTATIONS.agentKeys] = newest;
    annotations[ANNOTATIONS.ageRecipients] = (await store.recipientsOf(owner, newest)).join(', ');
  }

  const { provider = base.spec.provider, region = base.spec.region, zones = base.spec.zones } = site;
  const labels = { ...base.labels, ...Object.fromEntries(site.labels) };
  return {
    cluster: { name, labels, annotations, spec: { ...base.spec, provider, region, zones } },
    owner,
    keys,
    newKeys: made,
  };
}
