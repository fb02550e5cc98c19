# Example Prometheus rules. See guides/monitoring.md.
groups:
  - name: gitmada-hub
    rules:
      - alert: GitmadaHubAbsent
        expr: absent(gitmada_build_info{role="hub"})
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: No hub is running, so nothing is decided and nothing fails over.
      - alert: GitmadaHubNotDeciding
        expr: time() - max by (job) (gitmada_hub_last_step_timestamp_seconds) > 600
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No hub has completed a step for ten minutes. Read its log, and run gitmada doctor.
      - alert: GitmadaSourceRefused
        expr: max by (job) (gitmada_hub_source_refused) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The tip of the source branch is refused. Run gitmada status.
      - alert: GitmadaClusterSilent
        expr: max by (job, cluster) (gitmada_hub_cluster_silent) == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The heartbeats of {{ $labels.cluster }} have stopped.
      - alert: GitmadaWorkRefused
        expr: max by (job, cluster) (gitmada_hub_cluster_work_refused) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The agent of {{ $labels.cluster }} refuses its work branch. Run gitmada status.
      # If the scrape adds the hub's own namespace, Prometheus renames the resource's to exported_namespace.
      - alert: GitmadaOutage
        expr: >-
          max by (job, namespace, cluster) (
            label_replace(gitmada_hub_problems{impact="Outage"}, "namespace", "$1", "exported_namespace", "(.+)")
          ) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: >-
            {{ $value }} workloads in {{ $labels.namespace }} on {{ $labels.cluster }} have no ready pod.
            Run gitmada status.
      - alert: GitmadaPlacementsFailing
        expr: >-
          max by (job, namespace, cluster, state, impact) (
            label_replace(
              gitmada_hub_problems{state=~"Failed|Unhealthy", impact!="Outage"},
              "namespace", "$1", "exported_namespace", "(.+)"
            )
          ) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: >-
            {{ $value }} resources{{ with $labels.namespace }} in {{ . }}{{ end }} are {{ $labels.state }}
            {{- with $labels.cluster }} on {{ . }}{{ end }}. Run gitmada status.
      - alert: GitmadaNotifierFailing
        expr: max by (job, notifier) (gitmada_hub_notifier_failing) == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Notifier {{ $labels.notifier }} cannot deliver. Run gitmada status.
      - alert: GitmadaNotificationsUnrecorded
        expr: gitmada_hub_notifications_unrecorded == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.instance }} cannot push refs/gitmada/notifications, and may repeat messages. Run gitmada doctor.'
      - alert: GitmadaDeletionsHeld
        expr: max by (job) (gitmada_hub_held_deletions) > 0
        for: 1h
        labels: { severity: info }
        annotations:
          summary: '{{ $value }} deletions wait for an approval. Run gitmada get deletions.'
      - alert: GitmadaDeletionStuck
        expr: max by (job, cluster) (gitmada_hub_cluster_stuck_deletions) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: A deletion is stuck in {{ $labels.cluster }}. Run gitmada get deletions.
      - alert: GitmadaJobShareLost
        expr: max by (job) (gitmada_hub_lost_shares) > 0
        labels: { severity: warning }
        annotations:
          summary: Nobody can say how far a Job got. Run gitmada get jobs.
      - alert: GitmadaRolloutHalted
        expr: max by (job) (gitmada_hub_rollouts{state="Halted"}) > 0
        labels: { severity: warning }
        annotations:
          summary: A Rollout has halted. Run gitmada status.

  - name: gitmada-gateway
    rules:
      - alert: GitmadaGatewayStale
        expr: time() - (max by (job) (gitmada_gateway_last_push_timestamp_seconds) > 0) > 180
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No hub has pushed gitmada/state for five minutes. Status is stale, and no Job starts. Run gitmada doctor.
      # A hub that nobody can reach marks no cluster silent, so GitmadaClusterSilent does not cover this.
      - alert: GitmadaGatewayUnreachable
        expr: >-
          max by (job) (gitmada_hub_clusters{liveness="Reporting"}) > 0
          and on (job) max by (job) (gitmada_gateway_last_push_timestamp_seconds) > 0
          unless on (job) sum by (job) (rate(gitmada_gateway_requests_total{endpoint="poll", result="Answered"}[6m])) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No agent reaches the gateway. Check DNS, the Ingress and the certificate with gitmada doctor.
      - alert: GitmadaHubCannotReachGateway
        expr: max by (job) (gitmada_hub_gateway_unreachable) == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The hub cannot call its own URL, so a dead cluster may not fail over. Run gitmada doctor in its pod.
      - alert: GitmadaTwoActiveHubs
        expr: sum by (job) (gitmada_hub_active and on (job, instance) gitmada_gateway_sessions) > 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Several hubs serve the gateway at once, so failover is paused. Check their --lease.
      - alert: GitmadaPushBudgetSpent
        expr: max by (job) (gitmada_gateway_decision_wait_seconds) > 30
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Decisions keep waiting for a push. Raise Fleet.spec.pushesPerMinute if the git host takes more.
      - alert: GitmadaGatewayCertificateExpiring
        expr: min by (job) (gitmada_gateway_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: The gateway's certificate expires within a week. Renew it, or no agent can connect.

  - name: gitmada-git
    rules:
      - alert: GitmadaRepositoryUnreachable
        # An agent that stands by polls seldom, and its leader raises the alert.
        expr: >-
          time() - gitmada_git_last_poll_timestamp_seconds > 900
          unless on (job, instance) gitmada_agent_state{state="Leading"} == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.instance }} cannot read {{ $labels.repository }}.'
      - alert: GitmadaPushesFailing
        expr: >-
          sum by (job, instance) (increase(gitmada_git_requests_total{operation="push", result!="Ok"}[30m])) > 3
          unless sum by (job, instance) (increase(gitmada_git_requests_total{operation="push", result="Ok"}[30m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Every push of {{ $labels.instance }} fails. Run gitmada doctor.

  - name: gitmada-agent
    rules:
      - alert: GitmadaAgentDisconnected
        expr: gitmada_agent_state{state="Disconnected"} == 1
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.instance }} is not managing its cluster. Read its log.'
      - alert: GitmadaConstantDrift
        expr: increase(gitmada_agent_applies_total{reason="DriftRepaired"}[15m]) > 1
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: Something keeps changing what {{ $labels.instance }} manages. Look for DriftRepaired Events.
