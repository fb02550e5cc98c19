import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { originUrlOf } from '../../source/files/work-tree.js';
import { installCommand, installScript, serverUrl } from './install-script.js';
import { HUB_KEYS_FILE, KeyStore, generateKeys, hubKeysText, labelFor } from './key-store.js';

export interface HubSetup {
  /** Files to add to the source, by path. They hold only public keys. */
  readonly files: ReadonlyMap<string, string>;
  readonly notes: readonly string[];
}

interface Options {
  readonly keysDir?: string;
  readonly branch: string;
  readonly path: string;
  readonly gateway?: string;
}

const sopsRules = (recipient: string): string => `# "sops encrypt --in-place FILE" encrypts a Secret for the hub.
# To edit one afterwards, add your own age key, after a comma.
creation_rules:
  - encrypted_regex: ^(data|stringData)$
    age: ${recipient}
`;

/** Generates the hub's keys, and saves them in the key store together with the script that installs the hub. */
export async function setUpHub(dir: string, { keysDir, branch, path, gateway }: Options): Promise<HubSetup> {
  const pair = await generateKeys('gitmada-hub');
  const keys = [pair.publicKey];
  const label = labelFor(pair.publicKey);
  const store = KeyStore.at(keysDir, label, dir);
  const repo = serverUrl(await originUrlOf(dir));
  await store.add('hub', pair);
  const install = { role: 'hub', context: 'hub', keys, repo, gateway, values: { branch, path } } as const;
  await store.writeScript('hub', installScript(install));

  const files = new Map([[HUB_KEYS_FILE, hubKeysText({ keys, label })]]);
  const notes = [
    `The hub's private keys are in ${store.dir}. Back that folder up. To install the hub in a cluster:`,
    `  ${installCommand(store.scriptOf('hub'), install)}`,
  ];
  if (existsSync(join(dir, '.sops.yaml'))) notes.push(`Add the hub's age key to .sops.yaml: ${pair.recipient}`);
  else files.set('.sops.yaml', sopsRules(pair.recipient));
  return { files, notes };
}
