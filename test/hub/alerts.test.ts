import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { beforeAll, expect, it } from 'vitest';
import { parse } from 'yaml';
import { temporaryFolder } from '../git/fixtures.js';
import { tool } from '../support/tools.js';
import { promtool } from './promtool.js';

beforeAll(() => tool('promtool'), 600_000);

const FILE = fileURLToPath(new URL('../../docs/alerts.yaml', import.meta.url));
const FOLDER = temporaryFolder();
const RULES = parse(readFileSync(FILE, 'utf8')).groups.flatMap(({ rules }) => rules);

const [ZERO, ONE, NOW] = ['0x30', '1x30', '0+300x30'];
const POLL = 'gitmada_git_last_poll_timestamp_seconds{repository="r"}';
const pushes = (result) => `gitmada_git_requests_total{operation="push",result="${result}"}`;
const problem = (labels) => `gitmada_hub_problems{namespace="shop",cluster="a",${labels}}`;
const STATE_PUSH = 'gitmada_gateway_last_push_timestamp_seconds';
const REPORTING = 'gitmada_hub_clusters{liveness="Reporting"}';
const ANSWERED = 'gitmada_gateway_requests_total{endpoint="poll",result="Answered"}';
const hub = (instance, active) => ({
  [`gitmada_hub_active{instance="${instance}"}`]: active,
  [`gitmada_gateway_sessions{instance="${instance}"}`]: ZERO,
});
const flips = (series) => [{ [series]: ONE }, { [series]: ZERO }];

/** For each alert: series, a sample every five minutes, on which it fires, and then others on which it does not. */
const CASES = {
  GitmadaHubAbsent: [{ 'gitmada_build_info{role="agent"}': ONE }, { 'gitmada_build_info{role="hub"}': ONE }],
  GitmadaHubNotDeciding: [
    { gitmada_hub_last_step_timestamp_seconds: ZERO },
    {
      'gitmada_hub_last_step_timestamp_seconds{pod="a"}': ZERO,
      'gitmada_hub_last_step_timestamp_seconds{pod="b"}': NOW,
    },
  ],
  GitmadaSourceRefused: flips('gitmada_hub_source_refused'),
  GitmadaClusterSilent: flips('gitmada_hub_cluster_silent{cluster="a"}'),
  GitmadaWorkRefused: flips('gitmada_hub_cluster_work_refused{cluster="a"}'),
  GitmadaOutage: [
    { [problem('state="Unhealthy",impact="Outage"')]: ONE },
    { [problem('state="Unhealthy",impact="UpdateStuck"')]: ONE },
    { [problem('state="Unhealthy",impact="Outage"')]: '1x10 stale' },
  ],
  GitmadaPlacementsFailing: [
    { [problem('state="Failed"')]: ONE },
    { [problem('state="Held"')]: ONE },
    { [problem('state="Unhealthy",impact="Outage"')]: ONE },
    { 'gitmada_hub_placements{state="Progressing"}': ONE },
  ],
  GitmadaNotifierFailing: flips('gitmada_hub_notifier_failing{notifier="ops"}'),
  GitmadaNotificationsUnrecorded: flips('gitmada_hub_notifications_unrecorded'),
  GitmadaDeletionsHeld: flips('gitmada_hub_held_deletions'),
  GitmadaDeletionStuck: flips('gitmada_hub_cluster_stuck_deletions{cluster="a"}'),
  GitmadaJobShareLost: flips('gitmada_hub_lost_shares'),
  GitmadaRolloutHalted: flips('gitmada_hub_rollouts{state="Halted"}'),
  GitmadaGatewayStale: [{ [STATE_PUSH]: ONE }, { [STATE_PUSH]: NOW }, { [STATE_PUSH]: ZERO }],
  GitmadaGatewayUnreachable: [
    { [REPORTING]: ONE, [STATE_PUSH]: NOW, [ANSWERED]: ONE },
    { [REPORTING]: ONE, [STATE_PUSH]: NOW, [ANSWERED]: NOW },
    { [REPORTING]: ZERO, [STATE_PUSH]: NOW },
    { [REPORTING]: ONE },
  ],
  GitmadaHubCannotReachGateway: flips('gitmada_hub_gateway_unreachable'),
  GitmadaTwoActiveHubs: [
    { ...hub('a', ONE), ...hub('b', ONE) },
    { ...hub('a', ONE), ...hub('b', ZERO) },
    { 'gitmada_hub_active{instance="a"}': ONE, 'gitmada_hub_active{instance="b"}': ONE },
  ],
  GitmadaPushBudgetSpent: [
    { gitmada_gateway_decision_wait_seconds: '45x30' },
    { gitmada_gateway_decision_wait_seconds: '9x30' },
  ],
  GitmadaGatewayCertificateExpiring: [
    { gitmada_gateway_certificate_expiry_timestamp_seconds: '86400x30' },
    { gitmada_gateway_certificate_expiry_timestamp_seconds: '2592000x30' },
  ],
  GitmadaRepositoryUnreachable: [
    { [POLL]: ZERO, 'gitmada_agent_state{state="Leading"}': ONE },
    { [POLL]: ZERO, 'gitmada_agent_state{state="Leading"}': ZERO },
    { [POLL]: NOW },
  ],
  GitmadaPushesFailing: [
    { [pushes('Refused')]: '0+2x30' },
    { [pushes('Refused')]: '0+2x30', [pushes('Ok')]: '0+1x30' },
  ],
  GitmadaAgentDisconnected: flips('gitmada_agent_state{state="Disconnected"}'),
  GitmadaConstantDrift: [
    { 'gitmada_agent_applies_total{reason="DriftRepaired"}': '0+1x30' },
    { 'gitmada_agent_applies_total{reason="DriftRepaired"}': '0x20 50x9' },
  ],
};

it('has rules that promtool accepts, each of which fires when it should and only then', async () => {
  await promtool(['check', 'rules', FILE]);
  expect(RULES.map(({ alert }) => alert)).toEqual(Object.keys(CASES));
  const tests = Object.entries(CASES).flatMap(([alert, cases]) =>
    cases.map((series, index) => ({
      name: `${alert} ${index}`,
      interval: '5m',
      input_series: Object.entries(series).map(([series, values]) => ({ series, values })),
      promql_expr_test: [
        {
          expr: `count(ALERTS{alertname="${alert}",alertstate="firing"})`,
          eval_time: '2h',
          exp_samples: index === 0 ? [{ labels: '{}', value: 1 }] : [],
        },
      ],
    })),
  );
  const routed = (alertname, severity, labels, summary) => ({
    alertname,
    eval_time: '1h',
    exp_alerts: [
      { exp_labels: { severity, namespace: 'shop', cluster: 'a', ...labels }, exp_annotations: { summary } },
    ],
  });
  // Two hubs, scraped as the Prometheus Operator does it, must make one alert for the resource's own namespace.
  const scraped = ['pod="x"', 'pod="y"'].flatMap((pod) =>
    ['state="Unhealthy",impact="Outage"', 'state="Failed"'].map((labels) => ({
      series: `gitmada_hub_problems{namespace="hub",exported_namespace="shop",cluster="a",${pod},${labels}}`,
      values: '2x30',
    })),
  );
  const routing = {
    name: 'routing',
    interval: '5m',
    input_series: scraped,
    alert_rule_test: [
      routed('GitmadaOutage', 'critical', {}, '2 workloads in shop on a have no ready pod. Run gitmada status.'),
      routed(
        'GitmadaPlacementsFailing',
        'warning',
        { state: 'Failed' },
        '2 resources in shop are Failed on a. Run gitmada status.',
      ),
    ],
  };
  const file = join(FOLDER, 'tests.yaml');
  writeFileSync(file, JSON.stringify({ rule_files: [FILE], evaluation_interval: '5m', tests: [...tests, routing] }));
  await promtool(['test', 'rules', file]);
});
