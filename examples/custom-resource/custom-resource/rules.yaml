# Says where a WorkerPool keeps its replica count, and when it is healthy. The sandbox has no controller for it, so set its status:
#   kubectl patch workerpool render -n custom-resource --type merge -p '{"status":{"ready":3}}'
apiVersion: config.karmada.io/v1alpha1
kind: ResourceInterpreterCustomization
metadata:
  name: workerpools
spec:
  target: { apiVersion: example.com/v1, kind: WorkerPool }
  customizations:
    replicaResource:
      luaScript: |
        function GetReplicas(pool)
          return pool.spec.workers, nil
        end
    replicaRevision:
      luaScript: |
        function ReviseReplica(pool, replicas)
          pool.spec.workers = replicas
          return pool
        end
    healthInterpretation:
      luaScript: |
        function InterpretHealth(pool)
          return pool.status ~= nil and pool.status.ready == pool.spec.workers
        end
