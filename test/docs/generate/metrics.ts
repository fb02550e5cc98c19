import { countEvents, describeAgent } from '../../../src/agent/metrics.js';
import { Monitoring } from '../../../src/cli/monitoring.js';
import { gatewayServerMetrics } from '../../../src/gateway/http/metrics.js';
import { HubMonitor } from '../../../src/hub/metrics.js';
import { notificationMetrics } from '../../../src/notify/metrics.js';
import { systemClock } from '../../../src/runtime/clock.js';
import { code, page, table } from './markdown.js';

/** Registers a daemon's metrics as its command does. Nothing listens, and no metric is ever read. */
async function metricsOf(role: 'hub' | 'agent') {
  const monitoring = await Monitoring.from({ listen: '127.0.0.1:0' }, role, systemClock);
  if (role === 'hub') {
    new HubMonitor(undefined, monitoring, systemClock);
    notificationMetrics(monitoring.metrics, undefined);
    gatewayServerMetrics(monitoring.metrics, undefined);
  } else {
    countEvents(monitoring.metrics);
    describeAgent(monitoring.metrics, undefined, systemClock);
  }
  return monitoring.metrics.definitions();
}

export async function metricsPage(): Promise<string> {
  const [hub, agent] = [await metricsOf('hub'), await metricsOf('agent')];
  const isShared = ({ name }) => [hub, agent].every((metrics) => metrics.some((each) => each.name === name));
  const metricTable = (metrics: typeof hub) =>
    table(
      ['Metric', 'Type', 'Labels', 'Meaning'],
      metrics.map(({ name, type, labelNames, help }) => [code(name), type, labelNames.map(code).join(', '), help]),
    );
  return page(
    'Metrics',
    "the metrics' help texts",
    "With [`--listen`](../guides/monitoring.md), `/metrics` has these series, and Node's own `process_` and `nodejs_` series.",
    '## Hub and agent',
    metricTable(hub.filter(isShared)),
    '## Hub',
    metricTable(hub.filter((metric) => !isShared(metric))),
    '## Agent',
    'An agent that is not the leader has no gauge but `gitmada_agent_state`. The counters count [Events](reasons.md#events) by their reason, before any rate limit.',
    metricTable(agent.filter((metric) => !isShared(metric))),
  );
}
