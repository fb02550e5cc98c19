import { afterAll, describe, expect, it } from 'vitest';
import { blockageIn } from '../../src/api/protocol/blockage.js';
import { startWebhook } from '../support/admission-webhook.js';
import { type AgentRig, until, useCluster } from './agent-rig.js';

const rig = useCluster();
const ADMISSION = 'admissionregistration.k8s.io/v1';
const NAME = 'check.example.com';
const EVERYTHING = { apiGroups: ['*'], apiVersions: ['*'], resources: ['*'], operations: ['*'], scope: 'Namespaced' };
const CONFIG_MAPS = { ...EVERYTHING, apiGroups: [''], resources: ['configmaps'] };

const inAgentNamespace = (r: AgentRig) => ({ matchLabels: { 'kubernetes.io/metadata.name': r.systemNamespace } });

function configuration(r: AgentRig, clientConfig: object, rule: object, { type = 'Validating', ...more } = {}) {
  const webhook = { name: NAME, admissionReviewVersions: ['v1'], sideEffects: 'None', clientConfig, rules: [rule] };
  const webhooks = [{ ...webhook, namespaceSelector: inAgentNamespace(r), ...more }];
  return { apiVersion: ADMISSION, kind: `${type}WebhookConfiguration`, metadata: { name: r.ns }, webhooks };
}

const webhooks: { stop(): void }[] = [];
afterAll(() => webhooks.forEach((webhook) => webhook.stop()));

async function webhookFor(r: AgentRig) {
  const webhook = await startWebhook();
  webhooks.push(webhook);
  await r.create(r.namespace(r.systemNamespace));
  return webhook;
}

/** The API server learns of a new webhook or policy a moment after it is written. */
const untilBlocked = (r: AgentRig) =>
  until(async () => {
    const path = `/api/v1/namespaces/${r.systemNamespace}/configmaps?dryRun=All`;
    const { status } = await r.member.request('POST', path, { metadata: { name: 'probe' } });
    expect(status).toBeGreaterThan(399);
  });

async function fallbacks(r: AgentRig): Promise<string[]> {
  const lists = ['validatingadmissionpolicybindings', 'validatingwebhookconfigurations'].map(
    async (plural) => ((await r.member.request('GET', `/apis/${ADMISSION}/${plural}`)).body as any).items ?? [],
  );
  const names = (await Promise.all(lists)).flat().map(({ metadata }) => metadata.name);
  return names.filter((name) => name.endsWith(`.${r.systemNamespace}`));
}

const image = async (r: AgentRig) => (await r.get(r.deployment('web'))).spec.template.spec.containers[0].image;
const web = (r: AgentRig, tag: number) => r.deployment('web', { replicas: 0 }, {}, `app:${tag}`);

describe.concurrent("a broken webhook that covers the agent's own state", () => {
  it('does not stop the commit that removes it', async () => {
    const r = rig('removed');
    const webhook = await webhookFor(r);
    await r.sync([web(r, 1), configuration(r, webhook.clientConfig, CONFIG_MAPS)]);
    webhook.stop();
    await untilBlocked(r);

    await r.sync([web(r, 2)]);
    expect([await image(r), await r.get(configuration(r, {}, {})), await fallbacks(r)]).toEqual([
      'app:2',
      undefined,
      [],
    ]);
    expect(await r.inventory()).toEqual([`apps/Deployment/${r.ns}/web`]);
    expect(blockageIn(await r.report())).toBeUndefined();
  });

  it('is named until it is edited, and loses no new object to a restart, even if it covers the Lease', async () => {
    const r = rig('edited');
    const webhook = await webhookFor(r);
    const broken = configuration(r, webhook.clientConfig, EVERYTHING, { type: 'Mutating' });
    webhook.mode = 'bad-certificate';
    await r.publish([web(r, 1), broken]);
    await r.once();
    await untilBlocked(r);

    const secret = r.object('v1', 'Secret', 'tls', { data: { key: btoa('new') } });
    await r.publish([web(r, 2), broken, secret]);
    expect(await r.once()).toEqual([expect.stringContaining(`admission webhook "${NAME}" has a certificate`)]);
    expect([await image(r), (await r.get(secret))?.data]).toEqual(['app:2', secret.data]);
    expect(blockageIn(await r.report())?.message).toContain(NAME);

    await r.sync([
      web(r, 2),
      configuration(r, webhook.clientConfig, EVERYTHING, { type: 'Mutating', failurePolicy: 'Ignore' }),
    ]);
    expect([await r.get(secret), await fallbacks(r)]).toEqual([undefined, []]);
  });
});

it.concurrent(
  'removes an admission policy that denies every write, even to webhook configurations',
  async ({ skip }) => {
    const r = rig('policy');
    skip(
      (await r.member.request('GET', `/apis/${ADMISSION}/validatingadmissionpolicies`)).status === 404,
      'Needs Kubernetes 1.30',
    );
    const isOurs = `request.?namespace.orValue('') == '${r.systemNamespace}' || request.?name.orValue('').endsWith('.${r.systemNamespace}')`;
    const spec = {
      matchConstraints: { resourceRules: [{ ...EVERYTHING, scope: '*' }] },
      matchConditions: [{ name: 'ours', expression: isOurs }],
      validations: [{ expression: 'false', message: 'frozen' }],
    };
    const policy = { apiVersion: ADMISSION, kind: 'ValidatingAdmissionPolicy', metadata: { name: r.ns }, spec };
    const binding = {
      ...policy,
      kind: `${policy.kind}Binding`,
      spec: { policyName: r.ns, validationActions: ['Deny'] },
    };
    await r.publish([web(r, 1), policy, binding]);
    await r.once();
    await untilBlocked(r);

    await r.publish([web(r, 2), policy, binding]);
    expect(await r.once()).toEqual([
      expect.stringContaining('ValidatingAdmissionPolicy "policy" denies the request (frozen)'),
    ]);
    await r.sync([web(r, 3)]);
    expect([await image(r), await r.get(binding), await fallbacks(r)]).toEqual(['app:3', undefined, []]);
  },
);

it.concurrent('applies new objects under a quota that allows no ConfigMap, and names the quota', async () => {
  const r = rig('quota');
  await r.create(r.namespace(r.systemNamespace));
  const metadata = { namespace: r.systemNamespace };
  await r.create(r.object('v1', 'ResourceQuota', 'none', { metadata, spec: { hard: { configmaps: '0' } } }));
  await untilBlocked(r);
  await r.publish([web(r, 1)]);
  expect(await r.once()).toEqual([expect.stringContaining('ResourceQuota "none" denies the request')]);
  expect(await image(r)).toBe('app:1');
});

describe.concurrent('a dead conversion webhook', () => {
  /** A CRD that stores v1, and a Widget that is applied as v2. */
  async function withWidget(r: AgentRig) {
    const webhook = await webhookFor(r);
    const plain = r.crd('Namespaced', ['v1', 'v2']);
    const conversion = {
      strategy: 'Webhook',
      webhook: { conversionReviewVersions: ['v1'], clientConfig: webhook.clientConfig },
    };
    const crd = { ...plain, spec: { ...plain.spec, conversion } };
    await r.sync([crd, r.widget('w', {}, 'v2'), web(r, 1)]);
    return { webhook, crd, plain };
  }

  it('does not stop the commit that removes it with its CRD and custom resources', async () => {
    const r = rig('converter');
    const { webhook, crd } = await withWidget(r);
    await r.create(r.widget('by-hand'));
    webhook.stop();
    await r.sync([]);
    expect([await r.get(crd), await r.get(web(r, 1)), await r.inventory()]).toEqual([undefined, undefined, []]);
  });
});

it('runs a Job as a daemon while a foreign webhook denies its own writes, and then returns to its ConfigMaps', async () => {
  const r = rig('foreign');
  const webhook = await webhookFor(r);
  await r.publish([web(r, 1), r.configMap('old')]);
  r.start({ lease: { durationSeconds: 15, renewMs: 200 } });
  await r.reported();
  webhook.mode = 'deny';
  await r.create(configuration(r, webhook.clientConfig, EVERYTHING));
  await untilBlocked(r);

  const job = r.job('make-certificate');
  const share = { id: `${'a'.repeat(20)}-0`, job: job.metadata.name, phase: 'Open' };
  await r.publish([web(r, 2), { manifest: job, share }]);
  await until(async () => expect((await r.get(job))?.spec.suspend).toBe(false));
  await until(async () => expect([await image(r), await r.get(r.configMap('old'))]).toEqual(['app:2', undefined]));
  await until(async () => expect(blockageIn(await r.report())?.message).toContain(`"${NAME}" denies the request`));
  await until(async () => expect(await fallbacks(r)).toHaveLength(2));

  webhook.mode = 'allow';
  await until(async () => expect([await fallbacks(r), blockageIn(await r.report())]).toEqual([[], undefined]));
  expect(await r.inventory()).toEqual([`apps/Deployment/${r.ns}/web`, `batch/Job/${r.ns}/make-certificate`]);
  expect([...(await r.report()).started.values()].join()).toContain(share.id);
  expect(r.logs.filter((line) => line.includes('now leading'))).toHaveLength(1);
});
