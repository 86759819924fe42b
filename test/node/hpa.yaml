apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: consumer}
spec:
  scaleTargetRef: {apiVersion: tideline.dev/v1alpha1, kind: ElasticWorkload, name: consumer}
  maxReplicas: 3
  metrics:
    - type: Object
      object:
        describedObject: {apiVersion: tideline.dev/v1alpha1, kind: ElasticWorkload, name: consumer}
        metric: {name: tideline_desired_replicas}
        target: {type: AverageValue, averageValue: "1"}
  behavior:
    scaleUp: {tolerance: "0"}
    scaleDown: {tolerance: "0", stabilizationWindowSeconds: 0}
