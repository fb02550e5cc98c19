import { randomUUID } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { generateIdentity } from 'age-encryption';
import { pino } from 'pino';
import { onTestFinished } from 'vitest';
import { Agent } from '../../src/agent/agent.js';
import { unsealing } from '../../src/agent/apply/unseal.js';
import { dryRun, formatChanges } from '../../src/agent/dry-run/dry-run.js';
import { withValuesAt } from '../../src/agent/sealed/live-fields.js';
import { keyOfManifest } from '../../src/api/kubernetes/identity.js';
import { decrypt, encrypt, recipientOf } from '../../src/crypto/age.js';
import { KubeError } from '../../src/kube/errors.js';
import { lookUp } from '../../src/overrides/patch.js';
import { systemClock as clock } from '../../src/runtime/clock.js';
import { statusRef } from '../../src/state/refs.js';
import { readReport } from '../../src/state/status-branch.js';
import { encodeWork } from '../../src/state/work-file.js';
import { ModelCluster } from '../simulation/model/cluster.js';
import { MemoryRepository } from '../simulation/model/repository.js';
import { workBranchIn } from './work-branch.js';

const [AGENT_KEY, HUB_KEY] = [await generateIdentity(), await generateIdentity()];
const [AGENT, HUB] = [await recipientOf(AGENT_KEY), await recipientOf(HUB_KEY)];

/** Seals the values at `pointers` as the hub does for Chart default/db. With a `lineage`, they are generated. */
export async function seal(
  manifest,
  pointers: string[],
  { lineage = undefined, release = undefined, to = AGENT } = {},
) {
  const values = Object.fromEntries(pointers.map((pointer) => [pointer, lookUp(manifest, pointer)]));
  const [id, ...replaces] = lineage ?? [];
  const generated = lineage && { pointers, lineage: { id, replaces }, recipient: HUB, release };
  const masked = withValuesAt(manifest, {
    ...Object.fromEntries(pointers.map((pointer) => [pointer, '(sealed)'])),
    '/metadata/annotations/gitmada.io~1chart': 'default/db',
  });
  const content = { object: keyOfManifest(manifest), values, generated };
  return { ...masked, sealedData: await encrypt(JSON.stringify(content), [to]) };
}

/** A model cluster with real age. Each run is a new agent process, which remembers nothing. */
export function onceRig() {
  const dir = mkdtempSync(join(tmpdir(), 'gitmada-once-'));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  const ageKeyFile = join(dir, 'key');
  writeFileSync(ageKeyFile, AGENT_KEY);
  const [repository, cluster] = [new MemoryRepository(), new ModelCluster({ clock, newId: randomUUID })];
  const api = cluster.api('agent');
  const said: string[] = [];
  const checked = (verb) => async (address, body, settings) => {
    const refusal = rig.refuses?.(address.name, body);
    if (refusal) throw new KubeError(422, 'Invalid', refusal);
    return api[verb](address, body, settings);
  };
  const options = {
    ...{ clock, ageKeyFile, namespace: 'system', intervalMs: 10_000, cluster: 'a', remote: repository.remote('a') },
    logger: pino({}, { write: (line) => void said.push(line) }),
    onEvent: (event) => said.push(JSON.stringify(event)),
    kube: unsealing(
      { ...api, apply: checked('apply'), patch: checked('patch'), create: checked('create') },
      ageKeyFile,
    ),
  };
  const push = workBranchIn(repository, clock);

  const rig = {
    cluster,
    repository,
    /** Returns the API server's message to refuse a write. */
    refuses: undefined as ((name: string, body) => string | false) | undefined,
    publish(
      manifests,
      { conflictResolution = 'Abort', preserveOnDeletion = false, rules = undefined, order = {} } = {},
    ) {
      const works = manifests.map((manifest) => {
        const share = manifest.kind === 'Job' ? { id: `${'0'.repeat(20)}-0`, job: 'j', phase: 'Open' } : undefined;
        return encodeWork({ manifest, share, conflictResolution, preserveOnDeletion, suspended: false });
      });
      push(works, { rules }, order);
    },
    /** Returns the failures. */
    once: () => new Agent(options).runOnce(new AbortController().signal),
    sync(manifests, settings = {}) {
      rig.publish(manifests, settings);
      return rig.once();
    },
    dryRun: async () => formatChanges(await dryRun(options, new AbortController().signal)),
    live: (manifest): any => cluster.get(keyOfManifest(manifest)),
    tip: () => repository.refs.get(statusRef('a')),
    report: () => readReport(repository.store, rig.tip()),
    reportOn: (manifest) => rig.report().works.get(keyOfManifest(manifest)),
    /** What the hub reads in the report. */
    async liveValues() {
      const [report] = rig.report().liveValues ?? [];
      return report && JSON.parse(String(await decrypt(report.ciphertext, [HUB_KEY])));
    },
    inventory: (): any[] =>
      cluster.objects('ConfigMap').filter(({ metadata }) => metadata.name.startsWith('gitmada-inventory')),
    loseInventory: () => rig.inventory().forEach((shard) => cluster.delete('someone', keyOfManifest(shard))),
    /** The logs and Events so far, and the report. */
    output: () => JSON.stringify([said, rig.report(), [...rig.report().works]]),
  };
  return rig;
}
