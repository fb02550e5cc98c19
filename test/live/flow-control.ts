import { expect, onTestFinished } from 'vitest';
import type { MemberCluster } from '../../src/sandbox/member.js';
import { until } from './agent-rig.js';

const NAME = 'tight';

/**
 * Until the test ends, puts the agent in the smallest priority level that there can be: three requests at a time.
 * Returns a function that counts the requests which the server has answered with 429.
 */
export async function throttleAgent(member: MemberCluster, limitResponse: object) {
  const read = async (path: string): Promise<any> => (await member.request('GET', path)).body;
  const apiVersion = (await read('/apis/flowcontrol.apiserver.k8s.io')).preferredVersion.groupVersion;
  const create = async (kind: string, spec: object) => {
    const path = `/apis/${apiVersion}/${kind.toLowerCase()}s`;
    const { status, body } = await member.request('POST', path, { apiVersion, kind, metadata: { name: NAME }, spec });
    expect(status, JSON.stringify(body)).toBe(201);
    onTestFinished(async () => void (await member.request('DELETE', `${path}/${NAME}`)));
    return `${path}/${NAME}`;
  };
  // Before Kubernetes 1.26 the shares have another name. Each version drops the fields that it does not know.
  const limited = { nominalConcurrencyShares: 1, assuredConcurrencyShares: 1, borrowingLimitPercent: 0, limitResponse };
  await create('PriorityLevelConfiguration', { type: 'Limited', limited });
  const rule = {
    subjects: [{ kind: 'User', user: { name: 'gitmada-agent' } }],
    resourceRules: [{ verbs: ['*'], apiGroups: ['*'], resources: ['*'], namespaces: ['*'], clusterScope: true }],
    nonResourceRules: [{ verbs: ['*'], nonResourceURLs: ['*'] }],
  };
  const spec = { priorityLevelConfiguration: { name: NAME }, matchingPrecedence: 50, rules: [rule] };
  const schema = await create('FlowSchema', spec);
  await until(async () => expect((await read(schema)).status.conditions).toMatchObject([{ status: 'False' }]));

  return async () => {
    const counters = (await read('/metrics')).matchAll(
      /^apiserver_flowcontrol_rejected_requests_total\{(.*)\} (\d+)$/gm,
    );
    return [...counters].reduce(
      (sum, [, labels, count]) => sum + (labels.includes(`"${NAME}"`) ? Number(count) : 0),
      0,
    );
  };
}
