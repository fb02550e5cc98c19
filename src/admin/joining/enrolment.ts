import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import { agentKeysOf } from '../../api/protocol/cluster-access.js';
import { recipientsOf } from '../../api/protocol/secrets.js';
import type { Cluster } from '../../api/source/cluster.js';
import type { PublicKey } from '../../crypto/ssh-keys.js';
import { type ClusterFields, blankCluster } from './cluster-files.js';
import { type KeyPair, type KeyStore, generateKeys } from './key-store.js';
import { type Site, annotationsOf } from './site.js';

export type JoinStep = 'Join' | 'Rotate' | 'Retire';

/** The result of `gitmada join` for one site, before anything is written. */
export interface Enrolment {
  readonly cluster: ClusterFields;
  /** The site's folder in the key store. */
  readonly owner: string;
  /** The signing keys that the Cluster will list, oldest first. */
  readonly keys: readonly PublicKey[];
  /** Keys that were just generated, and must be saved to the key store. */
  readonly newKeys?: KeyPair;
}

/**
 * Works out a site's Cluster and keys after one step, and writes nothing. Join makes the first keys, Rotate adds new
 * keys beside them, and Retire drops all but the newest. Repeating a step changes nothing more.
 */
export async function enrol(
  site: Site,
  known: Cluster | undefined,
  step: JoinStep,
  store: KeyStore,
): Promise<Enrolment> {
  const { name } = site;
  const owner = `clusters/${name}`;
  const base = known ?? blankCluster(name);
  const {
    keys,
    newKeys,
    annotations: keyAnnotations,
  } = await keysAfter(step, base, (known && agentKeysOf(known)) ?? [], owner, store);
  const annotations = { ...base.annotations, ...Object.fromEntries(annotationsOf(site)), ...keyAnnotations };
  const { provider = base.spec.provider, region = base.spec.region, zones = base.spec.zones } = site;
  const labels = { ...base.labels, ...Object.fromEntries(site.labels) };
  return {
    cluster: { name, labels, annotations, spec: { ...base.spec, provider, region, zones } },
    owner,
    keys,
    newKeys,
  };
}

interface KeyChange extends Pick<Enrolment, 'keys' | 'newKeys'> {
  /** The Cluster's annotations that list its keys, if they change. */
  readonly annotations?: Record<string, string>;
}

async function keysAfter(
  step: JoinStep,
  cluster: ClusterFields,
  listed: readonly PublicKey[],
  owner: string,
  store: KeyStore,
): Promise<KeyChange> {
  const { name } = cluster;
  const newest = listed.at(-1);
  if (newest === undefined) {
    if (step === 'Join') return addKeys(cluster, listed);
    throw new Error(`${name} has no keys yet. Run "gitmada join ${name}" first. Nothing was written.`);
  }
  const isRotating = listed.length > 1;
  // A rotation whose new keys are not on this machine cannot be finished here, so start it again with fresh keys.
  if (step === 'Rotate' && !(isRotating && store.has(owner, newest))) return addKeys(cluster, listed);
  if (step !== 'Retire' || !isRotating) return { keys: listed };
  if (!store.has(owner, newest))
    throw new Error(`The newest keys of ${name} are not in ${store.dir}. Check --keys-dir. Nothing was written.`);
  const recipients = await store.recipientsOf(owner, newest);
  return {
    keys: [newest],
    annotations: { [ANNOTATIONS.agentKeys]: newest, [ANNOTATIONS.ageRecipients]: recipients.join(', ') },
  };
}

async function addKeys(cluster: ClusterFields, listed: readonly PublicKey[]): Promise<KeyChange> {
  const newKeys = await generateKeys(`gitmada-agent-${cluster.name}`);
  const lines = [cluster.annotations[ANNOTATIONS.agentKeys]?.trim() ?? [], newKeys.publicKey].flat();
  const annotations = {
    [ANNOTATIONS.agentKeys]: lines.join('\n'),
    [ANNOTATIONS.ageRecipients]: [...recipientsOf(cluster), newKeys.recipient].join(', '),
  };
  return { keys: [...listed, newKeys.publicKey], newKeys, annotations };
}
