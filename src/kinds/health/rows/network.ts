// Ingress, meshes and network plugins. Most of their kinds are configuration that a proxy reads.
import type { HealthRow } from '../row.js';

const GLOO_STATES = { Healthy: ['Accepted', 1], Reconciling: ['Pending', 0], Impaired: ['Rejected', 2, 'Warning', 3] };

export const NETWORK_ROWS: readonly HealthRow[] = [
  {
    groups: 'gateway.networking.k8s.io',
    kinds: 'Gateway GRPCRoute HTTPRoute ListenerSet TCPRoute TLSRoute UDPRoute',
    status: 'Required',
  },
  {
    groups: 'gateway.networking.k8s.io',
    kinds: 'GatewayClass',
    status: 'Required',
    // A controller may accept the class with `SupportedVersion=False`, if the CRDs are newer than it is.
    checks: [{ path: 'status.conditions[Accepted].status', Healthy: ['True'] }],
  },
  // A policy gets a status only once a route uses its target.
  { groups: 'gateway.networking.k8s.io', kinds: 'BackendTLSPolicy ReferenceGrant', status: 'Optional' },
  { groups: 'gateway.envoyproxy.io', kinds: 'EnvoyProxy HTTPRouteFilter', status: 'Optional' },
  {
    groups: 'extensions.istio.io networking.istio.io security.istio.io telemetry.istio.io',
    status: 'Optional',
    checks: [
      {
        path: 'status.validationMessages[*].level',
        Impaired: ['ERROR'],
        detail: 'status.validationMessages[*].type.code',
      },
    ],
  },
  // Since Istio 1.23 no controller reads this kind, which istioctl takes as a file.
  { groups: 'install.istio.io', status: 'Optional' },
  { groups: 'traefik.io traefik.containo.us', status: 'Optional' },
  { groups: 'linkerd.io policy.linkerd.io', status: 'Optional' },
  { groups: 'apisix.apache.org getambassador.io', status: 'Optional' },
  { groups: 'kuma.io', status: 'Optional' },
  // The ingress controller writes a status only to the objects of its own class that are in use.
  { groups: 'configuration.konghq.com', status: 'Optional' },
  { groups: 'gateway-operator.konghq.com', kinds: 'DataPlaneMetricsExtension', status: 'Optional' },
  { groups: 'projectcontour.io', kinds: 'ExtensionService HTTPProxy', status: 'Required' },
  { groups: 'projectcontour.io', kinds: 'ContourDeployment TLSCertificateDelegation', status: 'Optional' },
  { groups: 'k8s.nginx.org', kinds: 'GlobalConfiguration', status: 'Optional' },
  {
    groups: 'gateway.solo.io gloo.solo.io',
    checks: [
      { path: 'status.statuses[*].state', ...GLOO_STATES },
      { path: 'status.state', ...GLOO_STATES },
    ],
  },
  {
    groups: 'route.openshift.io',
    kinds: 'Route',
    status: 'Required',
    checks: [{ path: 'status.ingress[*].conditions[Admitted].status', Healthy: ['True'], Impaired: ['False'] }],
  },

  { groups: 'cilium.io', status: 'Optional' },
  {
    groups: 'cilium.io',
    kinds: 'CiliumLoadBalancerIPPool',
    status: 'Optional',
    // The other conditions hold counts, and are always Unknown.
    checks: [
      { path: 'status.conditions[cilium.io/PoolConflict].status', Impaired: ['True'] },
      { path: 'status.conditions[*].type', otherwise: 'Healthy' },
    ],
  },
  { groups: 'crd.projectcalico.org projectcalico.org', status: 'Optional' },
  { groups: 'policy.networking.k8s.io k8s.cni.cncf.io', status: 'Optional' },
  { groups: 'metallb.io frrk8s.metallb.io', status: 'Optional' },
  { groups: 'externaldns.k8s.io multicluster.x-k8s.io', status: 'Optional' },
  { groups: 'elbv2.k8s.aws gateway.k8s.aws vpcresources.k8s.aws', status: 'Optional' },
  { groups: 'cloud.google.com networking.gke.io', kinds: 'BackendConfig FrontendConfig', status: 'Optional' },
];
