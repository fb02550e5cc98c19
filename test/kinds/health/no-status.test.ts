import { expect, test } from 'vitest';
import { health } from '../../../src/kinds/health/health.js';
import { definesStatus, presumesStatus } from '../../../src/kinds/health/no-status.js';
import { judged, object } from './objects.js';

const placeholder = { type: 'Programmed', status: 'Unknown', lastTransitionTime: '1970-01-01T00:00:00Z' };

test.each([
  undefined,
  null,
  {},
  { conditions: [], phase: '' },
  { observedGeneration: -1 },
  { conditions: [placeholder] },
])('the status %j is awaited, and the message says how to stop waiting', (status) => {
  const verdict = health(object('Widget', status));
  expect(verdict).toMatchObject({ health: 'Unknown', reason: 'AwaitingStatus' });
  expect(verdict.message).toMatch(/controller is running.*healthInterpretation returns true\.$/);
  expect(presumesStatus(verdict)).toBe(true);
});

const kinds = {
  // The CRDs of most of these declare a status subresource.
  Healthy: `ServiceMonitor.monitoring.coreos.com PrometheusRule.monitoring.coreos.com VirtualService.networking.istio.io
    AuthorizationPolicy.security.istio.io IngressRoute.traefik.io CiliumNetworkPolicy.cilium.io BGPPeer.metallb.io
    Password.generators.external-secrets.io TriggerAuthentication.keda.sh Alert.notification.toolkit.fluxcd.io
    ProviderConfig.aws.upbound.io Composition.apiextensions.crossplane.io KongPlugin.configuration.konghq.com
    CleanupPolicy.kyverno.io K8sRequiredLabels.constraints.gatekeeper.sh Task.tekton.dev AppProject.argoproj.io
    Instrumentation.opentelemetry.io SecretProviderClass.secrets-store.csi.x-k8s.io ReferenceGrant.gateway.networking.k8s.io`,
  'Healthy/NoStatus': 'MachineTemplate ProxyClass AgentConfig BackupSchedule CronTask TuningProfile BackupHook',
  'Unknown/AwaitingStatus': `Certificate.cert-manager.io HTTPRoute.gateway.networking.k8s.io Workflow.argoproj.io
    GatewayClass.gateway.networking.k8s.io EC2NodeClass.karpenter.k8s.aws Bucket.s3.aws.upbound.io
    Configuration.pkg.crossplane.io HelmRepository.source.toolkit.fluxcd.io Prometheus.monitoring.coreos.com`,
};

test.each(Object.entries(kinds))('without a status, these kinds are %s', (verdict, list) => {
  expect(list.split(/\s+/).filter((kind) => judged(object(kind)) !== verdict)).toEqual([]);
});

test('a kind that is known to get a status waits for it, even if its CRD has no status subresource', () => {
  expect(presumesStatus(health(object('Workflow.argoproj.io')))).toBe(false);
});

test('the defaults of a CRD do not hold up an object that no controller writes to', () => {
  expect(judged(object('KongConsumer.configuration.konghq.com', { conditions: [placeholder] }))).toBe('Healthy');
  const repository = object('HelmRepository.source.toolkit.fluxcd.io', { observedGeneration: -1 }, { type: 'oci' });
  expect(judged(repository)).toBe('Healthy');
});

const open = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true };
const withStatus = (status?: object) => ({ type: 'object', properties: { spec: open, status } });

test.each([
  [true, { status: {} }, open],
  [true, { status: {} }, withStatus(open)],
  [true, { status: {} }, withStatus({ type: 'object', properties: { phase: { type: 'string' } } })],
  [true, { status: {} }, withStatus({ type: 'object', additionalProperties: { type: 'string' } })],
  [false, { status: {} }, withStatus({ type: 'object' })],
  [false, { status: {} }, withStatus()],
  [false, {}, open],
])('definesStatus is %s for the subresources %j and the schema %j', (expected, subresources, openAPIV3Schema) => {
  const versions = [{ name: 'v1beta1' }, { name: 'v1', subresources, schema: { openAPIV3Schema } }];
  const definition = object('CustomResourceDefinition.apiextensions.k8s.io', undefined, { versions });
  expect(definesStatus(definition, 'example.com/v1')).toBe(expected);
  expect(definesStatus(definition, 'example.com/v2')).toBeUndefined();
});
