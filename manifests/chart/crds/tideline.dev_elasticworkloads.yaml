---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: elasticworkloads.tideline.dev
spec:
  group: tideline.dev
  names:
    categories:
    - tideline
    kind: ElasticWorkload
    listKind: ElasticWorkloadList
    plural: elasticworkloads
    shortNames:
    - ew
    singular: elasticworkload
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.targetRef.name
      name: Target
      type: string
    - jsonPath: .status.sizing.cores
      name: Cores
      type: string
    - jsonPath: .status.sizing.replicas
      name: Replicas
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.sizing.reason
      name: Reason
      type: string
    - jsonPath: .spec.tier
      name: Tier
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: ElasticWorkload says how far behind a workload may fall, and
          how to tell.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: ElasticWorkloadSpec is what the user asks for. Tideline writes
              only replicas, through /scale.
            properties:
              accounting:
                description: Accounting groups the workload in reports.
                properties:
                  department:
                    description: Department is who pays.
                    maxLength: 63
                    type: string
                  pipelines:
                    description: 'Pipelines is how many pipelines the workload runs.
                      Default: 1.'
                    format: int32
                    minimum: 1
                    type: integer
                  type:
                    description: Type is the kind of workload, such as cdc.
                    maxLength: 63
                    type: string
                type: object
              allowMemoryBelowRequest:
                description: AllowMemoryBelowRequest lets recommended memory fall
                  below the pod template's request.
                type: boolean
              axes:
                description: 'Axes says what can make this workload faster. Default:
                  what the preset says, or Both.'
                enum:
                - Cores
                - Replicas
                - Both
                type: string
              container:
                description: |-
                  Container names the container that does the work. It can be left out when the pod has one container
                  or a kubectl.kubernetes.io/default-container annotation.
                maxLength: 63
                type: string
              domain:
                description: Domain is the business domain, which chooses among the
                  pools of a tier.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              drain:
                description: Drain says how pods give up their work before they are
                  removed.
                properties:
                  batchSize:
                    description: 'BatchSize is how many of the workload''s pods drain
                      at a time. Default: a quarter, rounded up.'
                    format: int32
                    minimum: 1
                    type: integer
                  maxProtectionTime:
                    description: |-
                      MaxProtectionTime is the longest that a pod carries the node autoscalers' do-not-disrupt marks at a stretch.
                      0s sets none. Default: 1h.
                    maxLength: 24
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration with a unit, such as 200ms, 90s,
                        5m or 1h30m
                      rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
                  maxTime:
                    description: 'MaxTime is how long a drain may take before the
                      pod is removed anyway. Default: 10m.'
                    maxLength: 24
                    type: string
                    x-kubernetes-validations:
                    - message: must be between 1s and 24h
                      rule: duration(self) >= duration('1s') && duration(self) <=
                        duration('24h')
                    - message: must be a duration with a unit, such as 200ms, 90s,
                        5m or 1h30m
                      rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
                  maxTransactionTime:
                    description: 'MaxTransactionTime replaces MaxTime, where it is
                      longer, for a pod that had a transaction open. Default: 1h.'
                    maxLength: 24
                    type: string
                    x-kubernetes-validations:
                    - message: must be at most 24h
                      rule: duration(self) <= duration('24h')
                    - message: must be a duration with a unit, such as 200ms, 90s,
                        5m or 1h30m
                      rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
                  method:
                    description: |-
                      Method is how a worker is told to drain. Default: HTTP for a pod with a port named tideline-drain,
                      otherwise Signal.
                    enum:
                    - HTTP
                    - Trino
                    - Spark
                    - LeaveService
                    - Signal
                    type: string
                  port:
                    description: |-
                      Port is where HTTP and Trino call the pod. A container must declare it.
                      Default: the port named tideline-drain, and for Trino otherwise 8080.
                    format: int32
                    maximum: 65535
                    minimum: 1
                    type: integer
                  recomputeWeight:
                    anyOf:
                    - type: integer
                    - type: string
                    description: |-
                      RecomputeWeight multiplies the cost of recomputing a pod's data, which the cores saved must exceed.
                      0 never waits for that. Default: 1.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must not be negative
                      rule: 'type(self) == int ? self >= 0 : !self.startsWith(''-'')'
                  settleTime:
                    description: |-
                      SettleTime is how long LeaveService waits for clients and metrics to catch up before it believes
                      that no task is active. Default: 1m.
                    maxLength: 24
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration with a unit, such as 200ms, 90s,
                        5m or 1h30m
                      rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
                  trinoUser:
                    description: 'TrinoUser is the user that Trino''s access control
                      lets write system information. Default: tideline.'
                    pattern: ^[!-~]{1,128}$
                    type: string
                  victimOrder:
                    description: |-
                      VictimOrder is how the target chooses the pods that it deletes. It is known for pods of a ReplicaSet or
                      StatefulSet. For others, a scale-in that could lose work waits until it is set.
                    enum:
                    - DeletionCost
                    - HighestOrdinal
                    - Any
                    type: string
                type: object
              forecast:
                description: Forecast tunes how the workload's daily and weekly pattern
                  is used.
                properties:
                  disabled:
                    description: Disabled sizes from live demand alone.
                    type: boolean
                  excludedDates:
                    description: ExcludedDates are days not to learn from, such as
                      sales events, as YYYY-MM-DD in TimeZone.
                    items:
                      format: date
                      type: string
                    maxItems: 366
                    type: array
                    x-kubernetes-list-type: set
                  lead:
                    description: 'Lead is how long before a peak Threshold asks for
                      its capacity: a duration, or auto. Default: 30m.'
                    maxLength: 15
                    pattern: ^(auto|([0-9]{1,4}(s|m|h)){1,3})$
                    type: string
                    x-kubernetes-validations:
                    - message: must be auto, or a duration of at most 6h
                      rule: self == 'auto' || duration(self) <= duration('6h')
                  release:
                    description: 'Release is how long after a peak Threshold keeps
                      its capacity. Default: 30m.'
                    maxLength: 24
                    type: string
                    x-kubernetes-validations:
                    - message: must be at most 6h
                      rule: duration(self) <= duration('6h')
                    - message: must be a duration with a unit, such as 200ms, 90s,
                        5m or 1h30m
                      rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
                  timeZone:
                    description: 'TimeZone is the IANA zone whose wall clock the pattern
                      follows, such as Europe/Berlin. Default: UTC.'
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: must be an IANA time zone, such as Europe/Berlin
                      rule: timestamp('2024-01-01T00:00:00Z').getHours(self) >= 0
                type: object
              health:
                description: Health tunes when growth is held because it would not
                  help.
                properties:
                  busyCPUPercent:
                    description: 'BusyCPUPercent is the share of capacity from which
                      a backlog is put down to CPU. Default: 75.'
                    format: int32
                    maximum: 100
                    minimum: 1
                    type: integer
                  disabled:
                    description: Disabled leaves every decision to the strategy.
                    type: boolean
                  maxGCPercent:
                    description: 'MaxGCPercent is the share of time spent collecting
                      garbage above which that explains a slowdown. Default: 25.'
                    format: int32
                    maximum: 100
                    minimum: 0
                    type: integer
                  maxIOWaitPercent:
                    description: 'MaxIOWaitPercent is the share of time spent waiting
                      for disks above which they explain a slowdown. Default: 30.'
                    format: int32
                    maximum: 100
                    minimum: 0
                    type: integer
                  maxNetworkLatency:
                    description: 'MaxNetworkLatency is the round trip above which
                      the network explains a slowdown. Default: 250ms.'
                    maxLength: 24
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration with a unit, such as 200ms, 90s,
                        5m or 1h30m
                      rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
                  patienceSamples:
                    description: 'PatienceSamples is how long a veto that may be wrong
                      lasts before it is put to a trial. Default: 15.'
                    format: int32
                    maximum: 100000
                    minimum: 1
                    type: integer
                  retrySamples:
                    description: 'RetrySamples is how long after a failed trial the
                      next is made. Default: 60.'
                    format: int32
                    maximum: 100000
                    minimum: 1
                    type: integer
                  windowSamples:
                    description: 'WindowSamples is how many samples make a finding,
                      and how many a trial is measured over. Default: 3.'
                    format: int32
                    maximum: 100000
                    minimum: 1
                    type: integer
                type: object
              idle:
                description: Idle says what happens when the workload has no traffic.
                properties:
                  notifyAfter:
                    description: 'NotifyAfter is when the owner is first told. Default:
                      168h.'
                    maxLength: 24
                    type: string
                    x-kubernetes-validations:
                    - message: must be above zero
                      rule: duration(self) > duration('0s')
                    - message: must be a duration with a unit, such as 200ms, 90s,
                        5m or 1h30m
                      rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
                  pause:
                    description: Pause lets Tideline pause the workload. A paused
                      reader can lose its place in a log.
                    type: boolean
                  pauseAfter:
                    description: 'PauseAfter is when the owner is told again, and
                      the workload paused if Pause is set. Default: 720h.'
                    maxLength: 24
                    type: string
                    x-kubernetes-validations:
                    - message: must be above zero
                      rule: duration(self) > duration('0s')
                    - message: must be a duration with a unit, such as 200ms, 90s,
                        5m or 1h30m
                      rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
                type: object
              lagObjective:
                description: 'LagObjective is how far behind the workload may fall.
                  Default: 60s.'
                maxLength: 24
                type: string
                x-kubernetes-validations:
                - message: must be above zero
                  rule: duration(self) > duration('0s')
                - message: must be a duration with a unit, such as 200ms, 90s, 5m
                    or 1h30m
                  rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
              maxReplicas:
                description: 'MaxReplicas is the most replicas to ask for. Default:
                  the HPA''s maximum.'
                format: int32
                maximum: 10000
                minimum: 1
                type: integer
              minReplicas:
                description: 'MinReplicas is the fewest replicas to ask for. Default:
                  the HPA''s minimum.'
                format: int32
                maximum: 10000
                minimum: 1
                type: integer
              observeOnly:
                description: ObserveOnly shows decisions in status and acts on none.
                type: boolean
              paused:
                description: Paused drains the workload to zero replicas, which frees
                  its cores, until it is unset.
                type: boolean
              replicas:
                description: Replicas is the count asked for through /scale. Leave
                  it out of manifests.
                format: int32
                minimum: 0
                type: integer
              signals:
                description: Signals says where lag and queue depth come from. Without
                  it the workload is sized from CPU alone.
                properties:
                  labels:
                    additionalProperties:
                      type: string
                    description: |-
                      Labels pick this workload's series from the preset's, such as consumergroup: orders-sync.
                      Values are matched exactly, as text.
                    maxProperties: 16
                    type: object
                    x-kubernetes-validations:
                    - message: keys must be Prometheus label names, such as consumergroup
                      rule: self.all(name, name.matches('^[a-zA-Z_][a-zA-Z0-9_]*$')
                        && !name.startsWith('__'))
                  preset:
                    description: Preset names a set of queries for a known exporter,
                      such as kafka-exporter.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  queries:
                    description: Queries are PromQL expressions. Each replaces the
                      preset's for that signal.
                    minProperties: 1
                    properties:
                      activeTasks:
                        description: ActiveTasks is the number of tasks that each
                          pod runs.
                        maxLength: 4096
                        minLength: 1
                        type: string
                      allocationBytesPerSecond:
                        description: AllocationBytesPerSecond is the mean rate at
                          which each replica allocates memory.
                        maxLength: 4096
                        minLength: 1
                        type: string
                      deepestPartition:
                        description: DeepestPartition is the queue depth of the partition
                          that has the most.
                        maxLength: 4096
                        minLength: 1
                        type: string
                      gcShare:
                        description: GCShare is the share of time, 0 to 1, spent collecting
                          garbage.
                        maxLength: 4096
                        minLength: 1
                        type: string
                      ioWaitShare:
                        description: IOWaitShare is the share of time, 0 to 1, spent
                          waiting for disks.
                        maxLength: 4096
                        minLength: 1
                        type: string
                      lagSeconds:
                        description: LagSeconds is the age of the oldest waiting work.
                        maxLength: 4096
                        minLength: 1
                        type: string
                      load:
                        description: Load is the mean number of threads that wait
                          for a CPU in each replica.
                        maxLength: 4096
                        minLength: 1
                        type: string
                      localBytes:
                        description: LocalBytes is the shuffle and cached data that
                          would be lost with each pod.
                        maxLength: 4096
                        minLength: 1
                        type: string
                      networkBytesPerSecond:
                        description: NetworkBytesPerSecond is the mean traffic of
                          each replica.
                        maxLength: 4096
                        minLength: 1
                        type: string
                      networkLatencySeconds:
                        description: NetworkLatencySeconds is the round trip to the
                          source or sink.
                        maxLength: 4096
                        minLength: 1
                        type: string
                      openTransactions:
                        description: OpenTransactions is the number of transactions
                          that each pod has open.
                        maxLength: 4096
                        minLength: 1
                        type: string
                      partitions:
                        description: Partitions is the most replicas that can have
                          work.
                        maxLength: 4096
                        minLength: 1
                        type: string
                      queueDepth:
                        description: QueueDepth is the number of waiting messages
                          or tasks.
                        maxLength: 4096
                        minLength: 1
                        type: string
                      shuffleReadBytesPerSecond:
                        description: ShuffleReadBytesPerSecond is the rate at which
                          each pod reads shuffle data.
                        maxLength: 4096
                        minLength: 1
                        type: string
                      shuffleWriteBytesPerSecond:
                        description: ShuffleWriteBytesPerSecond is the rate at which
                          each pod writes shuffle data.
                        maxLength: 4096
                        minLength: 1
                        type: string
                      stalledDepth:
                        description: StalledDepth is the part of the queue that lies
                          in partitions which make no progress.
                        maxLength: 4096
                        minLength: 1
                        type: string
                      throughput:
                        description: Throughput is the messages or tasks finished
                          each second.
                        maxLength: 4096
                        minLength: 1
                        type: string
                    type: object
                type: object
                x-kubernetes-validations:
                - fieldPath: .labels
                  message: pick a preset's series, so they need a preset; a query
                    selects its own
                  rule: has(self.preset) || !has(self.labels)
              skipSteps:
                description: SkipSteps lets a step up go straight to the size needed.
                type: boolean
              steps:
                description: 'Steps are the CPU requests that the main container may
                  get, in rising order. Default: 1, 2, 4, 8, 12, 16.'
                items:
                  anyOf:
                  - type: integer
                  - type: string
                  maxLength: 16
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                maxItems: 16
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - message: each step must be from 1m to 1024 cores
                  rule: self.all(s, quantity(string(s)).compareTo(quantity('1m'))
                    >= 0 && quantity(string(s)).compareTo(quantity('1024')) <= 0)
                - message: each step must be larger than the one before
                  rule: self.all(i, s, i == 0 || quantity(string(s)).isGreaterThan(quantity(string(self[i
                    - 1]))))
              strategy:
                description: 'Strategy chooses how sizes are decided. Default: Adaptive.'
                enum:
                - Adaptive
                - Threshold
                type: string
              targetRef:
                description: TargetRef names the Deployment, StatefulSet or other
                  object with /scale that runs the workload.
                properties:
                  apiVersion:
                    maxLength: 317
                    minLength: 1
                    type: string
                  kind:
                    maxLength: 63
                    minLength: 1
                    type: string
                  name:
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - apiVersion
                - kind
                - name
                type: object
                x-kubernetes-validations:
                - message: 'cannot name another object, since all that was learnt
                    is of this one: create a new ElasticWorkload'
                  rule: self.kind == oldSelf.kind && self.name == oldSelf.name
                - fieldPath: .kind
                  message: must name the object that runs the pods, not an ElasticWorkload
                  rule: self.kind != 'ElasticWorkload'
              threshold:
                description: Threshold tunes the rules of the Threshold strategy.
                properties:
                  calibrationPercent:
                    description: |-
                      CalibrationPercent is how far the weekly calibration may move the CPU thresholds, as a share of
                      their values here. 0 switches it off. Default: 5.
                    format: int32
                    maximum: 20
                    minimum: 0
                    type: integer
                  lagFloor:
                    description: 'LagFloor is the lag below which a rise is noise.
                      Default: a twentieth of the lag objective.'
                    maxLength: 24
                    type: string
                    x-kubernetes-validations:
                    - message: must be at most 168h
                      rule: duration(self) <= duration('168h')
                    - message: must be a duration with a unit, such as 200ms, 90s,
                        5m or 1h30m
                      rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
                  lagRisePercent:
                    description: 'LagRisePercent is how far mean lag must exceed that
                      of the window before to count as rising. Default: 20.'
                    format: int32
                    maximum: 1000
                    minimum: 0
                    type: integer
                  networkBytesPerCore:
                    anyOf:
                    - type: integer
                    - type: string
                    description: 'NetworkBytesPerCore is the traffic, each second,
                      that one core can carry. Default: 31.25M.'
                    maxLength: 16
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be above zero
                      rule: quantity(string(self)).isGreaterThan(quantity('0'))
                  networkCaps:
                    description: NetworkCaps replace NetworkBytesPerCore for the steps
                      that they name.
                    items:
                      description: NetworkCap is the most traffic that a replica carries
                        at one step.
                      properties:
                        bytesPerSecond:
                          anyOf:
                          - type: integer
                          - type: string
                          description: BytesPerSecond is the traffic at which a replica
                            of that step is full.
                          maxLength: 16
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: must be above zero
                            rule: quantity(string(self)).isGreaterThan(quantity('0'))
                        step:
                          anyOf:
                          - type: integer
                          - type: string
                          description: Step is one of the workload's steps.
                          maxLength: 16
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: must be above zero
                            rule: quantity(string(self)).isGreaterThan(quantity('0'))
                      required:
                      - bytesPerSecond
                      - step
                      type: object
                    maxItems: 16
                    type: array
                    x-kubernetes-list-type: atomic
                  scaleIn:
                    description: ScaleIn says when replicas are removed.
                    properties:
                      cooldown:
                        description: 'Cooldown runs from any change of replicas to
                          a scale-in. Default: 20m.'
                        maxLength: 24
                        type: string
                        x-kubernetes-validations:
                        - message: must be at most 168h
                          rule: duration(self) <= duration('168h')
                        - message: must be a duration with a unit, such as 200ms,
                            90s, 5m or 1h30m
                          rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
                      cpuPercent:
                        description: 'CPUPercent is the share of capacity up to which
                          CPU is low. Default: 30.'
                        format: int32
                        maximum: 99
                        minimum: 0
                        type: integer
                      window:
                        description: 'Window is the time over which readings are averaged.
                          Default: 15m.'
                        maxLength: 24
                        type: string
                        x-kubernetes-validations:
                        - message: must be at most 24h
                          rule: duration(self) <= duration('24h')
                        - message: must be a duration with a unit, such as 200ms,
                            90s, 5m or 1h30m
                          rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
                    type: object
                  scaleOut:
                    description: ScaleOut says when replicas are added, once no larger
                      step can be had.
                    properties:
                      allocationBytesPerSecond:
                        anyOf:
                        - type: integer
                        - type: string
                        description: 'AllocationBytesPerSecond is the limit on the
                          rate at which each replica allocates memory. Default: none.'
                        maxLength: 16
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be above zero
                          rule: quantity(string(self)).isGreaterThan(quantity('0'))
                      cooldown:
                        description: 'Cooldown runs from one scale-out to the next.
                          Default: 5m.'
                        maxLength: 24
                        type: string
                        x-kubernetes-validations:
                        - message: must be at most 168h
                          rule: duration(self) <= duration('168h')
                        - message: must be a duration with a unit, such as 200ms,
                            90s, 5m or 1h30m
                          rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
                      coresPerTask:
                        anyOf:
                        - type: integer
                        - type: string
                        description: 'CoresPerTask makes a scale-out add this many
                          cores for each queued task. Default: add what demand calls
                          for.'
                        maxLength: 16
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be above zero
                          rule: quantity(string(self)).isGreaterThan(quantity('0'))
                      cpuPercent:
                        description: 'CPUPercent is the limit on CPU, as a share of
                          capacity. Default: 70.'
                        format: int32
                        maximum: 100
                        minimum: 1
                        type: integer
                      ioWaitPercent:
                        description: 'IOWaitPercent is the limit on the share of time
                          spent waiting for disks. Default: none.'
                        format: int32
                        maximum: 100
                        minimum: 1
                        type: integer
                      queueDepth:
                        description: 'QueueDepth is the limit on waiting messages
                          or tasks. Default: none.'
                        format: int64
                        minimum: 1
                        type: integer
                      window:
                        description: 'Window is the time over which readings are averaged.
                          Default: 5m.'
                        maxLength: 24
                        type: string
                        x-kubernetes-validations:
                        - message: must be at most 24h
                          rule: duration(self) <= duration('24h')
                        - message: must be a duration with a unit, such as 200ms,
                            90s, 5m or 1h30m
                          rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
                    type: object
                  stepDown:
                    description: StepDown says when each replica gets fewer cores.
                    properties:
                      cpuPercent:
                        description: 'CPUPercent is the share of capacity up to which
                          CPU is low. Default: 30.'
                        format: int32
                        maximum: 99
                        minimum: 0
                        type: integer
                      load:
                        description: 'Load is the number of threads waiting for a
                          CPU, in each replica, up to which load is low. Default:
                          1.'
                        format: int32
                        minimum: 0
                        type: integer
                      window:
                        description: 'Window is the time over which readings are averaged.
                          Default: 10m.'
                        maxLength: 24
                        type: string
                        x-kubernetes-validations:
                        - message: must be at most 24h
                          rule: duration(self) <= duration('24h')
                        - message: must be a duration with a unit, such as 200ms,
                            90s, 5m or 1h30m
                          rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
                    type: object
                  stepUp:
                    description: StepUp says when each replica gets more cores.
                    properties:
                      cpuPercent:
                        description: 'CPUPercent is the share of capacity from which
                          CPU is high. Default: 80.'
                        format: int32
                        maximum: 100
                        minimum: 1
                        type: integer
                      load:
                        description: 'Load is the number of threads waiting for a
                          CPU, in each replica, from which load is high. Default:
                          5.'
                        format: int32
                        minimum: 1
                        type: integer
                      window:
                        description: 'Window is the time over which readings are averaged.
                          Default: 5m.'
                        maxLength: 24
                        type: string
                        x-kubernetes-validations:
                        - message: must be at most 24h
                          rule: duration(self) <= duration('24h')
                        - message: must be a duration with a unit, such as 200ms,
                            90s, 5m or 1h30m
                          rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
                    type: object
                type: object
                x-kubernetes-validations:
                - message: stepDown.cpuPercent must be below stepUp.cpuPercent
                  rule: '(has(self.stepDown) && has(self.stepDown.cpuPercent) ? self.stepDown.cpuPercent
                    : 30) < (has(self.stepUp) && has(self.stepUp.cpuPercent) ? self.stepUp.cpuPercent
                    : 80)'
                - message: stepDown.load must be below stepUp.load
                  rule: '(has(self.stepDown) && has(self.stepDown.load) ? self.stepDown.load
                    : 1) < (has(self.stepUp) && has(self.stepUp.load) ? self.stepUp.load
                    : 5)'
                - message: scaleIn.cpuPercent must be below scaleOut.cpuPercent
                  rule: '(has(self.scaleIn) && has(self.scaleIn.cpuPercent) ? self.scaleIn.cpuPercent
                    : 30) < (has(self.scaleOut) && has(self.scaleOut.cpuPercent) ?
                    self.scaleOut.cpuPercent : 70)'
              tier:
                description: Tier chooses the pool of nodes that the workload runs
                  on.
                enum:
                - P0
                - P1
                - P2
                - P3
                maxLength: 2
                type: string
              timing:
                description: Timing says how long changes take and how far apart they
                  must be.
                properties:
                  resizeCooldown:
                    description: 'ResizeCooldown runs from a completed resize to the
                      next one. Default: 5m.'
                    maxLength: 24
                    type: string
                    x-kubernetes-validations:
                    - message: must be at most 168h
                      rule: duration(self) <= duration('168h')
                    - message: must be a duration with a unit, such as 200ms, 90s,
                        5m or 1h30m
                      rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
                  resizeDelay:
                    description: 'ResizeDelay is how long a published step takes to
                      reach the pods. Default: as measured, and 1m until then.'
                    maxLength: 24
                    type: string
                    x-kubernetes-validations:
                    - message: must be at most 6h
                      rule: duration(self) <= duration('6h')
                    - message: must be a duration with a unit, such as 200ms, 90s,
                        5m or 1h30m
                      rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
                  restartsPerDay:
                    description: 'RestartsPerDay limits resizes where each one restarts
                      the container. Default: 4.'
                    format: int32
                    maximum: 288
                    minimum: 1
                    type: integer
                  soundSamples:
                    description: 'SoundSamples is how many complete observations in
                      a row must come before any shrink. Default: 5.'
                    format: int32
                    minimum: 1
                    type: integer
                  startup:
                    description: 'Startup is how long a new replica takes to do useful
                      work. Default: as measured, and 5m until then.'
                    maxLength: 24
                    type: string
                    x-kubernetes-validations:
                    - message: must be at most 6h
                      rule: duration(self) <= duration('6h')
                    - message: must be a duration with a unit, such as 200ms, 90s,
                        5m or 1h30m
                      rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$')
                type: object
            required:
            - targetRef
            type: object
            x-kubernetes-validations:
            - fieldPath: .minReplicas
              message: must not exceed maxReplicas
              rule: '!has(self.minReplicas) || !has(self.maxReplicas) || self.minReplicas
                <= self.maxReplicas'
            - fieldPath: .domain
              message: tier P2 needs the business domain whose pool it runs in
              reason: FieldValueRequired
              rule: '!has(self.tier) || self.tier != ''P2'' || has(self.domain)'
          status:
            description: ElasticWorkloadStatus is written by the recommender and the
              controller, each to its own fields and conditions.
            properties:
              calibration:
                description: Calibration is set under the Threshold strategy, from
                  its second week.
                properties:
                  message:
                    description: Message gives the thresholds before and after, and
                      what each would have made of the week.
                    type: string
                  shiftPercent:
                    description: ShiftPercent is how far the CPU thresholds now lie
                      from the spec's.
                    format: int32
                    type: integer
                  time:
                    format: date-time
                    type: string
                required:
                - message
                - shiftPercent
                - time
                type: object
              conditions:
                description: Conditions say whether the workload can be sized, and
                  if not, why.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              drain:
                description: Drain is the controller's view of the target's count.
                properties:
                  askedReplicas:
                    description: AskedReplicas is spec.replicas as it was last seen.
                    format: int32
                    type: integer
                  nextReplicas:
                    description: NextReplicas is the count that the controller is
                      about to set, so that a new leader knows the change as its own.
                    format: int32
                    type: integer
                  scalingInSince:
                    description: ScalingInSince is when the present scale-in was asked
                      for.
                    format: date-time
                    type: string
                  targetReplicas:
                    description: |-
                      TargetReplicas is the count that the target was last seen set to. If anyone else changes that,
                      spec.replicas follows.
                    format: int32
                    type: integer
                required:
                - askedReplicas
                - targetReplicas
                type: object
              forecast:
                description: Forecast is what the recommender expects, and how far
                  that can be trusted.
                properties:
                  errorPercent:
                    description: ErrorPercent is the forecast's back-tested mean error,
                      as a share of mean demand.
                    format: int32
                    type: integer
                  peaks:
                    description: 'Peaks are the planned peaks: today''s, and from
                      23:00 in the workload''s time zone tomorrow''s too.'
                    items:
                      description: Peak is a span of high forecast demand.
                      properties:
                        demand:
                          anyOf:
                          - type: integer
                          - type: string
                          description: Demand is the cores that all replicas together
                            are expected to need.
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        end:
                          format: date-time
                          type: string
                        size:
                          description: Size is the size that covers Demand.
                          properties:
                            cores:
                              anyOf:
                              - type: integer
                              - type: string
                              description: Cores is the main container's CPU request.
                              pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                              x-kubernetes-int-or-string: true
                            replicas:
                              description: Replicas is the number of pods.
                              format: int32
                              type: integer
                          required:
                          - cores
                          - replicas
                          type: object
                        start:
                          format: date-time
                          type: string
                      required:
                      - demand
                      - end
                      - size
                      - start
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              history:
                description: History holds the latest changes of size, oldest first.
                items:
                  description: SizeChange records one decision that changed the size.
                  properties:
                    from:
                      description: Size is a step and a replica count.
                      properties:
                        cores:
                          anyOf:
                          - type: integer
                          - type: string
                          description: Cores is the main container's CPU request.
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        replicas:
                          description: Replicas is the number of pods.
                          format: int32
                          type: integer
                      required:
                      - cores
                      - replicas
                      type: object
                    message:
                      type: string
                    reason:
                      type: string
                    time:
                      format: date-time
                      type: string
                    to:
                      description: Size is a step and a replica count.
                      properties:
                        cores:
                          anyOf:
                          - type: integer
                          - type: string
                          description: Cores is the main container's CPU request.
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        replicas:
                          description: Replicas is the number of pods.
                          format: int32
                          type: integer
                      required:
                      - cores
                      - replicas
                      type: object
                  required:
                  - from
                  - message
                  - reason
                  - time
                  - to
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              idle:
                description: Idle is set by the recommender while the workload has
                  no traffic.
                properties:
                  confirmedAt:
                    description: ConfirmedAt is when the workload was last seen idle,
                      to the hour.
                    format: date-time
                    type: string
                  since:
                    description: Since is when the span began.
                    format: date-time
                    type: string
                required:
                - confirmedAt
                - since
                type: object
              placement:
                description: Placement is the pool controller's part.
                properties:
                  disturbances:
                    description: Disturbances are the latest day's, by cause.
                    items:
                      description: Disturbances are the times at which a workload
                        resized, or began an abnormal episode of one kind.
                      properties:
                        cause:
                          type: string
                        times:
                          items:
                            format: date-time
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - cause
                      - times
                      type: object
                    type: array
                    x-kubernetes-list-map-keys:
                    - cause
                    x-kubernetes-list-type: map
                  noisyAt:
                    description: NoisyAt is when the workload was last over its pool's
                      limits.
                    format: date-time
                    type: string
                  pool:
                    description: Pool is the pool that the workload's pods belong
                      in.
                    type: string
                  resumedAt:
                    description: ResumedAt is when a pause for idleness was lifted.
                      Idle time counts from then.
                    format: date-time
                    type: string
                type: object
              replicas:
                description: Replicas is the target's present count, for /scale.
                format: int32
                type: integer
              selector:
                description: Selector matches the target's pods, for /scale.
                type: string
              sizing:
                description: Sizing is the recommender's present decision.
                properties:
                  cores:
                    anyOf:
                    - type: integer
                    - type: string
                    description: Cores is the main container's CPU request.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  message:
                    description: Message gives the figures behind Reason, as they
                      were at Since.
                    type: string
                  observeOnly:
                    description: ObserveOnly is true when this is the move that Tideline
                      would make next, and nothing acts on it.
                    type: boolean
                  reason:
                    description: Reason names why the workload has this size, or why
                      it is held there.
                    type: string
                  replicas:
                    description: Replicas is the number of pods.
                    format: int32
                    type: integer
                  since:
                    description: Since is when this size and reason were decided.
                    format: date-time
                    type: string
                required:
                - cores
                - message
                - reason
                - replicas
                - since
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
