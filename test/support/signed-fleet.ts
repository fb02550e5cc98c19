import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { generateSigningKey } from '../../src/crypto/ssh-keys.js';
import { cluster } from './manifests.js';
import { keyring } from './secrets.js';
import { tool } from './tools.js';

/** Gives the hub and each member of a LiveFleet a signing key and an age key, as in production. */
export async function issueKeys(fleet) {
  const dir = join(fleet.dir, 'keys');
  mkdirSync(dir, { recursive: true });
  const { key, write, encrypt } = keyring(dir, { sops: await tool('sops'), 'age-keygen': await tool('age-keygen') });
  const owners = ['hub', ...fleet.sandbox.members.map(({ name }) => name)];
  const signing = Object.fromEntries(owners.map((owner) => [owner, generateSigningKey(owner)]));
  const hubKeys = write('hub-keys', signing.hub.publicKey);
  const files = Object.fromEntries(owners.map((owner) => [owner, write(`${owner}.sign`, signing[owner].privateText)]));
  return {
    encrypt,
    /** The key flags for the hub (`'hub'`), or for the agent of the member with this name. */
    flagsOf: (owner) => ['--signing-key', files[owner], '--hub-keys', hubKeys, '--age-key-file', key(owner).file],
    clusterOf: (name) =>
      cluster(name, {
        annotations: {
          'gitmada.io/agent-keys': signing[name].publicKey,
          'gitmada.io/age-recipients': key(name).recipient,
        },
      }),
  };
}
