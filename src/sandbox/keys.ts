import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { generateKeys } from '../admin/joining/key-store.js';
import { ANNOTATIONS } from '../api/kubernetes/well-known.js';

/** The keys of the hub or of one agent, saved in files. */
export interface IssuedKeys {
  /** The command-line flags that give the keys to the hub or agent. */
  readonly flags: readonly string[];
  /** The public keys, as the annotations that go on an agent's Cluster. */
  readonly annotations: Readonly<Record<string, string>>;
  /** The public age key. */
  readonly recipient: string;
}

export interface SandboxKeys {
  readonly hub: IssuedKeys;
  readonly agents: ReadonlyMap<string, IssuedKeys>;
}

/**
 * Generates a signing key and an age key for the hub and each agent, and saves them in `hub/` and `clusters/NAME/`
 * under `dir`.
 */
export async function issueKeys(dir: string, clusters: readonly string[]): Promise<SandboxKeys> {
  const hubKeys = join(dir, 'hub-keys.pub');
  const issue = async (owner: string): Promise<IssuedKeys> => {
    const { publicKey, recipient, signingText, ageText } = await generateKeys(owner);
    const [signing, age] = [join(dir, owner, 'signing-key'), join(dir, owner, 'age-key')];
    await mkdir(join(dir, owner), { recursive: true, mode: 0o700 });
    await writeFile(signing, signingText, { mode: 0o600 });
    await writeFile(age, ageText, { mode: 0o600 });
    if (owner === 'hub') await writeFile(hubKeys, `${publicKey}\n`);
    return {
      flags: ['--signing-key', signing, '--hub-keys', hubKeys, '--age-key-file', age],
      annotations: { [ANNOTATIONS.agentKeys]: publicKey, [ANNOTATIONS.ageRecipients]: recipient },
      recipient,
    };
  };
  const agents = new Map<string, IssuedKeys>();
  for (const name of clusters) agents.set(name, await issue(`clusters/${name}`));
  return { hub: await issue('hub'), agents };
}
