apiVersion: tideline.dev/v1alpha1
kind: TierPool
metadata: {name: batch}
spec:
  tiers: [P3]
  nodeSelector: {matchLabels: {kubernetes.io/hostname: real}}
  spare: {min: 0, max: 0}
---
apiVersion: tideline.dev/v1alpha1
kind: ElasticWorkload
metadata: {name: consumer}
spec:
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: consumer}
  lagObjective: 10s
  steps: [100m, 200m]
  tier: P3
  timing: {resizeCooldown: 10s, resizeDelay: 3s, startup: 5s}
  signals:
    queries:
      lagSeconds: queue_lag_seconds
      queueDepth: queue_depth
      throughput: rate(queue_committed_total[15s])
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: consumer}
spec:
  selector: {matchLabels: {app: consumer}}
  template:
    metadata: {labels: {app: consumer}}
    spec:
      containers:
        - name: main
          image: consumer:test
          command: [/consumer, "--queue=http://$QUEUE", --cost=$COST]
          ports: [{name: tideline-drain, containerPort: 7070}]
          resources: {limits: {cpu: 100m, memory: 256Mi}}
---
apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscaler
metadata: {name: consumer}
spec:
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: consumer}
  recommenders: [{name: tideline}]
  updatePolicy: {updateMode: InPlaceOrRecreate, minReplicas: 1}
