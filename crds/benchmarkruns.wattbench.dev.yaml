# Written by scripts/generate from operator/wattbench/api. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: benchmarkruns.wattbench.dev
spec:
  group: wattbench.dev
  scope: Namespaced
  names:
    kind: BenchmarkRun
    plural: benchmarkruns
    singular: benchmarkrun
    shortNames:
    - br
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Targets
      type: string
      jsonPath: .status.finishedTargets
    - name: Cells
      type: string
      jsonPath: .status.progress
    - name: Reason
      type: string
      jsonPath: .status.reason
    - name: Flags
      type: string
      jsonPath: .status.flags
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    schema:
      openAPIV3Schema:
        type: object
        description: Measures the speed and energy of each model on each accelerator, over a matrix of loads.
        required:
        - spec
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
            properties:
              name:
                type: string
                maxLength: 63
          spec:
            properties:
              accelerators:
                description: The kinds of hardware, and the running servers, to compare.
                items:
                  properties:
                    name:
                      description: Names this accelerator type in variants, targets and results.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    vendor:
                      enum:
                      - NVIDIA
                      - Qualcomm
                      - AMD
                      - Gaudi
                      - CPU
                      type: string
                      description: Whose devices the server runs on. Required unless `endpoint` is set.
                      maxLength: 8
                    image:
                      maxLength: 512
                      pattern: ^\S+$
                      type: string
                      description: The server's image, run unmodified. Required to launch on a cluster, where each pod looks
                        its tag up anew. A local run ignores it.
                    resourceName:
                      maxLength: 253
                      pattern: ^[A-Za-z0-9][-A-Za-z0-9_./]*$
                      type: string
                      description: 'Extended resource that stands for one device. Default: the vendor''s usual one, such as
                        nvidia.com/gpu.'
                    resourceClaimTemplateName:
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                      description: ResourceClaimTemplate in the run's namespace that gives the pod its devices by DRA, in
                        place of `resourceName`. It must give as many as each variant uses.
                    exclusivity:
                      default: Node
                      description: 'What the pod keeps to itself: the whole node, all of the node''s accelerators, or only
                        its own devices.'
                      enum:
                      - Node
                      - Accelerators
                      - None
                      type: string
                      maxLength: 12
                    devicesPerNode:
                      maximum: 1024
                      minimum: 1
                      type: integer
                      description: Devices on each node. Exclusivity Accelerators requests them all.
                    nodeSelector:
                      additionalProperties:
                        maxLength: 63
                        type: string
                      default: {}
                      description: Labels that a node must have.
                      maxProperties: 32
                      type: object
                    tolerations:
                      default: []
                      description: Taints that the pod tolerates.
                      items:
                        properties:
                          key:
                            maxLength: 253
                            pattern: ^[A-Za-z0-9][-A-Za-z0-9_./]*$
                            type: string
                            description: Key of the taint; none matches every key.
                          operator:
                            enum:
                            - Equal
                            - Exists
                            type: string
                            description: Whether the value must be equal (the default) or may be anything.
                            maxLength: 6
                          value:
                            maxLength: 63
                            type: string
                            description: Value of the taint.
                          effect:
                            enum:
                            - NoSchedule
                            - PreferNoSchedule
                            - NoExecute
                            type: string
                            description: Effect of the taint; none matches every effect.
                            maxLength: 16
                          tolerationSeconds:
                            minimum: 0
                            type: integer
                            description: How long the pod stays after a NoExecute taint appears.
                        type: object
                      maxItems: 32
                      type: array
                    resources:
                      properties:
                        cpu:
                          anyOf:
                          - type: integer
                          - type: string
                          minimum: 0
                          pattern: ^[0-9]+(\.[0-9]+)?(m|k|[MGTP]|[KMGTP]i)?$
                          description: 'CPU request and limit. Default: 4 per device.'
                          x-kubernetes-int-or-string: true
                        memory:
                          anyOf:
                          - type: integer
                          - type: string
                          minimum: 0
                          pattern: ^[0-9]+(\.[0-9]+)?(m|k|[MGTP]|[KMGTP]i)?$
                          description: 'Memory request and limit. Default: 32Gi per device.'
                          x-kubernetes-int-or-string: true
                        sharedMemory:
                          anyOf:
                          - type: integer
                          - type: string
                          minimum: 0
                          pattern: ^[0-9]+(\.[0-9]+)?(m|k|[MGTP]|[KMGTP]i)?$
                          description: 'Size of /dev/shm, which counts towards the memory limit. Default: 2Gi per device.'
                          x-kubernetes-int-or-string: true
                      type: object
                      description: CPU and memory of the benchmark pod.
                      default: {}
                    podTemplate:
                      default: {}
                      description: Strategic merge patch over the benchmark pod's template. The main container is named `benchmark`.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    server:
                      properties:
                        engine:
                          default: vLLM
                          description: 'What serves the model: vLLM, SGLang, llama.cpp, `transformers serve`, or any OpenAI-style
                            server started by `command`.'
                          enum:
                          - vLLM
                          - SGLang
                          - LlamaCpp
                          - Transformers
                          - Custom
                          type: string
                          maxLength: 12
                        command:
                          items:
                            maxLength: 4096
                            type: string
                          maxItems: 128
                          minItems: 1
                          type: array
                          description: Replaces the engine's program, such as `vllm serve`. For Custom it is the whole command,
                            with `{port}`, `{model}` and `{devices}` filled in; the server must listen on 127.0.0.1 at that
                            port. On several nodes it must listen on `{host}`, and ask for the API key `{key}`.
                        args:
                          default: []
                          description: Arguments for every model on this accelerator. The model's follow them, then the variant's.
                          items:
                            maxLength: 4096
                            type: string
                          maxItems: 128
                          type: array
                        env:
                          default: []
                          description: Environment of the server. The model's and the variant's override it by name.
                          items:
                            properties:
                              name:
                                description: Name of the variable.
                                maxLength: 253
                                pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                                type: string
                              value:
                                maxLength: 4096
                                type: string
                                description: 'Its value, taken literally: `$(NAME)` is not expanded.'
                              valueFrom:
                                properties:
                                  secretKeyRef:
                                    description: The Secret that holds the value. A local run takes the variable of the same
                                      name from its own environment.
                                    properties:
                                      name:
                                        description: Name of the object.
                                        maxLength: 253
                                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                        type: string
                                      key:
                                        description: Key within it.
                                        maxLength: 253
                                        pattern: ^[-._a-zA-Z0-9]+$
                                        type: string
                                    required:
                                    - name
                                    - key
                                    type: object
                                required:
                                - secretKeyRef
                                type: object
                                description: Takes the value from a Secret. It is masked in logs and left out of results.
                            required:
                            - name
                            type: object
                            x-kubernetes-validations:
                            - message: give value or valueFrom, not both
                              rule: '!(has(self.value) == has(self.valueFrom))'
                          maxItems: 64
                          type: array
                          x-kubernetes-list-map-keys:
                          - name
                          x-kubernetes-list-type: map
                        startupTimeoutSeconds:
                          default: 1800
                          description: How long the server may take to answer after it is launched.
                          maximum: 86400
                          minimum: 1
                          type: integer
                      type: object
                      x-kubernetes-validations:
                      - message: a Custom engine needs a command, such as [my-server, --port, '{port}']
                        rule: '!(self.engine == ''Custom'' && !has(self.command))'
                      description: How the server is launched.
                      default:
                        engine: vLLM
                        args: []
                        env: []
                        startupTimeoutSeconds: 1800
                    prepare:
                      properties:
                        resources:
                          properties:
                            cpu:
                              anyOf:
                              - type: integer
                              - type: string
                              minimum: 0
                              pattern: ^[0-9]+(\.[0-9]+)?(m|k|[MGTP]|[KMGTP]i)?$
                              description: 'CPU request and limit. Default: 4 per device.'
                              x-kubernetes-int-or-string: true
                            memory:
                              anyOf:
                              - type: integer
                              - type: string
                              minimum: 0
                              pattern: ^[0-9]+(\.[0-9]+)?(m|k|[MGTP]|[KMGTP]i)?$
                              description: 'Memory request and limit. Default: 32Gi per device.'
                              x-kubernetes-int-or-string: true
                            sharedMemory:
                              anyOf:
                              - type: integer
                              - type: string
                              minimum: 0
                              pattern: ^[0-9]+(\.[0-9]+)?(m|k|[MGTP]|[KMGTP]i)?$
                              description: 'Size of /dev/shm, which counts towards the memory limit. Default: 2Gi per device.'
                              x-kubernetes-int-or-string: true
                          type: object
                          description: 'CPU and memory of the prepare pod. Default: 1 CPU and 2Gi to download, 16 and 256Gi
                            to compile.'
                          default: {}
                        nodeSelector:
                          additionalProperties:
                            maxLength: 63
                            type: string
                          default: {}
                          description: Labels that its node must have.
                          maxProperties: 32
                          type: object
                        tolerations:
                          default: []
                          description: Taints that it tolerates.
                          items:
                            properties:
                              key:
                                maxLength: 253
                                pattern: ^[A-Za-z0-9][-A-Za-z0-9_./]*$
                                type: string
                                description: Key of the taint; none matches every key.
                              operator:
                                enum:
                                - Equal
                                - Exists
                                type: string
                                description: Whether the value must be equal (the default) or may be anything.
                                maxLength: 6
                              value:
                                maxLength: 63
                                type: string
                                description: Value of the taint.
                              effect:
                                enum:
                                - NoSchedule
                                - PreferNoSchedule
                                - NoExecute
                                type: string
                                description: Effect of the taint; none matches every effect.
                                maxLength: 16
                              tolerationSeconds:
                                minimum: 0
                                type: integer
                                description: How long the pod stays after a NoExecute taint appears.
                            type: object
                          maxItems: 32
                          type: array
                        podTemplate:
                          default: {}
                          description: Strategic merge patch over the prepare pod's template. The main container is named
                            `benchmark`.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                      description: The Job that fills the cache before the benchmark, without holding an accelerator.
                      default: {}
                    qualcomm:
                      properties:
                        commandLine:
                          enum:
                          - Legacy
                          - JSON
                          type: string
                          description: 'How vLLM is told its devices: Legacy flags up to SDK 1.21, JSON from 1.22. Default:
                            by the SDK''s version.'
                          maxLength: 6
                        prefillTokens:
                          default: 128
                          description: Prompt tokens processed in one step. It is compiled into the model.
                          maximum: 65536
                          minimum: 1
                          type: integer
                        cores:
                          default: 16
                          description: 'Cores used on each SoC: at most the `Nsp Total` that `qaic-util -q` shows.'
                          maximum: 16
                          minimum: 1
                          type: integer
                        compilerOptions:
                          default: {}
                          description: 'Further keyword arguments of QEfficient''s `compile`, such as `mos: 1`.'
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        compileTimeoutSeconds:
                          default: 43200
                          description: How long exporting and compiling one model may take.
                          maximum: 604800
                          minimum: 1
                          type: integer
                        python:
                          maxLength: 4096
                          minLength: 1
                          type: string
                          description: 'The Python that has QEfficient. Default: the one in Qualcomm''s images, else `python3`.'
                      type: object
                      description: How models are compiled for Cloud AI 100, and served on it.
                      default: {}
                    deviceGroupId:
                      maximum: 2147483647
                      minimum: 0
                      type: integer
                      description: Group id that owns the device files on the node, for an image that does not run as root.
                    endpoint:
                      properties:
                        url:
                          maxLength: 1024
                          pattern: ^https?://[^\s/?#@]+(/[^\s?#]*)?([?][!$-~]*)?$
                          type: string
                          description: Base URL of an OpenAI-style server or gateway, with any path and query, but no password.
                            `/v1` may be left out.
                        urls:
                          items:
                            maxLength: 1024
                            pattern: ^https?://[^\s/?#@]+(/[^\s?#]*)?([?][!$-~]*)?$
                            type: string
                          maxItems: 64
                          minItems: 1
                          type: array
                          x-kubernetes-list-type: set
                          description: Several replicas of one server, in place of `url`. Requests go to the least busy.
                        replicas:
                          maximum: 65536
                          minimum: 1
                          type: integer
                          description: 'Replicas behind the endpoint, as you declare them. Default: one per URL.'
                        devices:
                          maximum: 1000000
                          minimum: 1
                          type: integer
                          description: 'Devices behind the endpoint in all, as you declare them. Default: those metered, else
                            unknown.'
                        meter:
                          items:
                            properties:
                              name:
                                description: Names these devices in results, such as generator or retriever.
                                maxLength: 63
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                type: string
                              ids:
                                description: The devices, by UUID or index, as `wattbench doctor` lists them.
                                items:
                                  maxLength: 253
                                  pattern: ^[A-Za-z0-9][-A-Za-z0-9_./]*$
                                  type: string
                                maxItems: 64
                                minItems: 1
                                type: array
                            required:
                            - name
                            - ids
                            type: object
                          maxItems: 16
                          minItems: 1
                          type: array
                          x-kubernetes-list-map-keys:
                          - name
                          x-kubernetes-list-type: map
                          description: Devices of the accelerator's `vendor` on this host that serve the endpoint. They are
                            metered and checked.
                        power:
                          properties:
                            prometheus:
                              description: Base URL of Prometheus, or of a server with its query API, such as Thanos.
                              maxLength: 1024
                              pattern: ^https?://[^\s/?#@]+(/[^\s?#]*)?$
                              type: string
                            query:
                              description: PromQL for the devices that serve the endpoint, best a metric with labels and no
                                function. Its series are added up, each GPU once.
                              maxLength: 4096
                              minLength: 1
                              type: string
                            unit:
                              description: 'Of the query''s values: Watts for a gauge of power, and the others for a counter
                                of energy.'
                              enum:
                              - Watts
                              - Joules
                              - Millijoules
                              - Microjoules
                              type: string
                              maxLength: 11
                            intervalSeconds:
                              maximum: 3600
                              minimum: 0.1
                              type: number
                              description: 'Time between fresh readings, which sets the length of each cell. Default: as seen
                                in the last ten minutes.'
                            tokenSecretRef:
                              description: Bearer token for Prometheus. A local run takes it from `WATTBENCH_PROMETHEUS_TOKEN`.
                              properties:
                                name:
                                  description: Name of the object.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                  type: string
                                key:
                                  description: Key within it.
                                  maxLength: 253
                                  pattern: ^[-._a-zA-Z0-9]+$
                                  type: string
                              required:
                              - name
                              - key
                              type: object
                          required:
                          - prometheus
                          - query
                          - unit
                          type: object
                          description: Takes the energy of devices elsewhere from Prometheus. Cells are lengthened to what
                            its readings can resolve.
                        apiKeySecretRef:
                          description: Bearer token, sent to these origins alone. A local run takes it from `WATTBENCH_API_KEY`.
                          properties:
                            name:
                              description: Name of the object.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                            key:
                              description: Key within it.
                              maxLength: 253
                              pattern: ^[-._a-zA-Z0-9]+$
                              type: string
                          required:
                          - name
                          - key
                          type: object
                        headers:
                          items:
                            properties:
                              name:
                                description: Name of the header.
                                maxLength: 128
                                pattern: ^[A-Za-z0-9][-A-Za-z0-9_]*$
                                type: string
                              value:
                                maxLength: 4096
                                pattern: ^[ -~]*$
                                type: string
                                description: Its value, as one line of ASCII.
                              valueFrom:
                                properties:
                                  secretKeyRef:
                                    description: The Secret that holds the value. A local run takes the variable of the same
                                      name from its own environment.
                                    properties:
                                      name:
                                        description: Name of the object.
                                        maxLength: 253
                                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                        type: string
                                      key:
                                        description: Key within it.
                                        maxLength: 253
                                        pattern: ^[-._a-zA-Z0-9]+$
                                        type: string
                                    required:
                                    - name
                                    - key
                                    type: object
                                required:
                                - secretKeyRef
                                type: object
                                description: Takes the value from a Secret. A local run takes it from `WATTBENCH_HEADER_<NAME>`,
                                  in upper case and with underscores for hyphens.
                            required:
                            - name
                            type: object
                            x-kubernetes-validations:
                            - message: give value or valueFrom, not both
                              rule: '!(has(self.value) == has(self.valueFrom))'
                          maxItems: 32
                          minItems: 1
                          type: array
                          x-kubernetes-list-map-keys:
                          - name
                          x-kubernetes-list-type: map
                          description: Headers for every request to these origins.
                        tls:
                          properties:
                            ca:
                              properties:
                                path:
                                  maxLength: 1024
                                  minLength: 1
                                  type: string
                                  description: 'A file: relative to the manifest in a local run, and to the root of the results
                                    claim on a cluster.'
                                configMapKeyRef:
                                  description: A key of a ConfigMap, whose extension names the format. Cluster only.
                                  properties:
                                    name:
                                      description: Name of the object.
                                      maxLength: 253
                                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                      type: string
                                    key:
                                      description: Key within it.
                                      maxLength: 253
                                      pattern: ^[-._a-zA-Z0-9]+$
                                      type: string
                                  required:
                                  - name
                                  - key
                                  type: object
                                secretKeyRef:
                                  description: A key of a Secret. Cluster only.
                                  properties:
                                    name:
                                      description: Name of the object.
                                      maxLength: 253
                                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                      type: string
                                    key:
                                      description: Key within it.
                                      maxLength: 253
                                      pattern: ^[-._a-zA-Z0-9]+$
                                      type: string
                                  required:
                                  - name
                                  - key
                                  type: object
                              type: object
                              x-kubernetes-validations:
                              - message: give one of path, configMapKeyRef and secretKeyRef
                                rule: '!([has(self.path), has(self.configMapKeyRef), has(self.secretKeyRef)].filter(x, x).size()
                                  != 1)'
                              description: The certificate of a private authority, in PEM. It is trusted beside the usual
                                ones.
                            clientCertificate:
                              properties:
                                path:
                                  maxLength: 1024
                                  minLength: 1
                                  type: string
                                  description: 'A file: relative to the manifest in a local run, and to the root of the results
                                    claim on a cluster.'
                                configMapKeyRef:
                                  description: A key of a ConfigMap, whose extension names the format. Cluster only.
                                  properties:
                                    name:
                                      description: Name of the object.
                                      maxLength: 253
                                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                      type: string
                                    key:
                                      description: Key within it.
                                      maxLength: 253
                                      pattern: ^[-._a-zA-Z0-9]+$
                                      type: string
                                  required:
                                  - name
                                  - key
                                  type: object
                                secretKeyRef:
                                  description: A key of a Secret. Cluster only.
                                  properties:
                                    name:
                                      description: Name of the object.
                                      maxLength: 253
                                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                      type: string
                                    key:
                                      description: Key within it.
                                      maxLength: 253
                                      pattern: ^[-._a-zA-Z0-9]+$
                                      type: string
                                  required:
                                  - name
                                  - key
                                  type: object
                              type: object
                              x-kubernetes-validations:
                              - message: give one of path, configMapKeyRef and secretKeyRef
                                rule: '!([has(self.path), has(self.configMapKeyRef), has(self.secretKeyRef)].filter(x, x).size()
                                  != 1)'
                              description: The certificate that wattbench shows to the server, in PEM.
                            clientKey:
                              properties:
                                path:
                                  maxLength: 1024
                                  minLength: 1
                                  type: string
                                  description: 'A file: relative to the manifest in a local run, and to the root of the results
                                    claim on a cluster.'
                                configMapKeyRef:
                                  description: A key of a ConfigMap, whose extension names the format. Cluster only.
                                  properties:
                                    name:
                                      description: Name of the object.
                                      maxLength: 253
                                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                      type: string
                                    key:
                                      description: Key within it.
                                      maxLength: 253
                                      pattern: ^[-._a-zA-Z0-9]+$
                                      type: string
                                  required:
                                  - name
                                  - key
                                  type: object
                                secretKeyRef:
                                  description: A key of a Secret. Cluster only.
                                  properties:
                                    name:
                                      description: Name of the object.
                                      maxLength: 253
                                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                      type: string
                                    key:
                                      description: Key within it.
                                      maxLength: 253
                                      pattern: ^[-._a-zA-Z0-9]+$
                                      type: string
                                  required:
                                  - name
                                  - key
                                  type: object
                              type: object
                              x-kubernetes-validations:
                              - message: give one of path, configMapKeyRef and secretKeyRef
                                rule: '!([has(self.path), has(self.configMapKeyRef), has(self.secretKeyRef)].filter(x, x).size()
                                  != 1)'
                              description: 'Its private key, with no password. Default: the one in the certificate''s file.'
                          type: object
                          x-kubernetes-validations:
                          - message: a clientKey needs its clientCertificate
                            rule: '!(has(self.clientKey) && !has(self.clientCertificate))'
                          description: A private authority to trust, and a client certificate to show.
                        body:
                          type: object
                          description: 'Fields to add to every request''s JSON, such as `reasoning_effort: low`. They replace
                            wattbench''s own.'
                          x-kubernetes-preserve-unknown-fields: true
                        omit:
                          items:
                            maxLength: 253
                            type: string
                          maxItems: 32
                          type: array
                          description: Fields to leave out of every request's JSON, such as `temperature`.
                      type: object
                      x-kubernetes-validations:
                      - message: give url or urls, not both
                        rule: '!(has(self.url) == has(self.urls))'
                      - message: meter reads devices on this host, and power asks Prometheus; keep one
                        rule: '!(has(self.meter) && has(self.power))'
                      description: A server that is already running. Nothing is launched, and no node or device is held.
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: 'give a vendor to launch on, such as `vendor: NVIDIA`, or an endpoint'
                    rule: '!(!has(self.vendor) && !has(self.endpoint))'
                  - message: an endpoint is already running, so it takes no image or server; remove them
                    rule: '!(has(self.endpoint) && has(self.image))'
                  - message: 'endpoint.meter needs the devices'' vendor, such as `vendor: NVIDIA`'
                    rule: '!(has(self.endpoint) && has(self.endpoint.meter) && !has(self.vendor))'
                  - message: exclusivity Accelerators needs devicesPerNode, the number of devices on each node
                    rule: '!(self.exclusivity == ''Accelerators'' && !has(self.devicesPerNode))'
                  - message: resourceClaimTemplateName decides the pod's devices; remove any resourceName, endpoint or exclusivity
                      Accelerators
                    rule: '!(has(self.resourceClaimTemplateName) && (has(self.resourceName) || has(self.endpoint) || self.exclusivity
                      == ''Accelerators''))'
                maxItems: 32
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              models:
                description: The models to serve.
                items:
                  properties:
                    name:
                      description: First half of each target's name.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    source:
                      description: A Hugging Face Hub id, a folder or a GGUF file. For an endpoint or a Custom engine, only
                        the name sent in requests.
                      maxLength: 1024
                      pattern: ^[^-\s]([^\x00-\x1f]*\S)?$
                      type: string
                    revision:
                      default: main
                      description: Branch, tag or commit on the Hub. It is pinned to a commit on first use, so a resumed run
                        keeps its weights.
                      maxLength: 253
                      pattern: ^[A-Za-z0-9][-A-Za-z0-9_./]*$
                      type: string
                    file:
                      maxLength: 512
                      pattern: ^([^./\x00-\x1f][^/\x00-\x1f]*/)*[^/\x00-\x1f]+\.gguf$
                      type: string
                      description: 'The GGUF file to load, as a path within `source`; of a model in shards, any one. Default:
                        for llama.cpp, the only one there.'
                    maxModelLen:
                      maximum: 100000000
                      minimum: 2
                      type: integer
                      description: 'Context length of one request, in tokens. Cells that do not fit are skipped. Default:
                        what the server or the model reports, or 4096 on Qualcomm.'
                    args:
                      default: []
                      description: Server arguments for every variant, after the accelerator's.
                      items:
                        maxLength: 4096
                        type: string
                      maxItems: 128
                      type: array
                    env:
                      default: []
                      description: Server environment for every variant; overrides the accelerator's by name.
                      items:
                        properties:
                          name:
                            description: Name of the variable.
                            maxLength: 253
                            pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                            type: string
                          value:
                            maxLength: 4096
                            type: string
                            description: 'Its value, taken literally: `$(NAME)` is not expanded.'
                          valueFrom:
                            properties:
                              secretKeyRef:
                                description: The Secret that holds the value. A local run takes the variable of the same name
                                  from its own environment.
                                properties:
                                  name:
                                    description: Name of the object.
                                    maxLength: 253
                                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                    type: string
                                  key:
                                    description: Key within it.
                                    maxLength: 253
                                    pattern: ^[-._a-zA-Z0-9]+$
                                    type: string
                                required:
                                - name
                                - key
                                type: object
                            required:
                            - secretKeyRef
                            type: object
                            description: Takes the value from a Secret. It is masked in logs and left out of results.
                        required:
                        - name
                        type: object
                        x-kubernetes-validations:
                        - message: give value or valueFrom, not both
                          rule: '!(has(self.value) == has(self.valueFrom))'
                      maxItems: 64
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                    variants:
                      items:
                        properties:
                          name:
                            description: Second half of the target's name, `<model>.<variant>`.
                            maxLength: 63
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            type: string
                          accelerator:
                            description: Name of an entry in `spec.accelerators`.
                            maxLength: 63
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            type: string
                          source:
                            maxLength: 1024
                            pattern: ^[^-\s]([^\x00-\x1f]*\S)?$
                            type: string
                            description: Replaces the model's `source`, and its `revision` and `file`, as for an engine that
                              needs another format.
                          revision:
                            maxLength: 253
                            pattern: ^[A-Za-z0-9][-A-Za-z0-9_./]*$
                            type: string
                            description: Replaces the model's `revision`.
                          file:
                            maxLength: 512
                            pattern: ^([^./\x00-\x1f][^/\x00-\x1f]*/)*[^/\x00-\x1f]+\.gguf$
                            type: string
                            description: Replaces the model's `file`.
                          devices:
                            default: 1
                            description: 'Devices that the model is split over: by tensor parallelism, or with llama.cpp by
                              layers.'
                            maximum: 64
                            minimum: 1
                            type: integer
                          replicas:
                            default: 1
                            description: Servers on each node, each on `devices` devices of its own. Requests go to the least
                              busy.
                            maximum: 64
                            minimum: 1
                            type: integer
                          nodes:
                            default: 1
                            description: Nodes that each run `replicas` servers. More than one needs a cluster, and claims
                              with ReadWriteMany.
                            maximum: 64
                            minimum: 1
                            type: integer
                          backgroundCpuLoad:
                            default: 0
                            description: Busy processes that run beside the server, to show how it fares on a contended host.
                            maximum: 1024
                            minimum: 0
                            type: integer
                          dtype:
                            enum:
                            - float16
                            - bfloat16
                            - float32
                            type: string
                            description: 'Precision of weights and activations. Default: the engine''s choice.'
                            maxLength: 8
                          quantization:
                            maxLength: 253
                            pattern: ^[A-Za-z0-9][-A-Za-z0-9_./]*$
                            type: string
                            description: Quantization method, in the engine's own words, such as fp8 or awq. With llama.cpp,
                              a check on the GGUF file's type, such as Q4_K_M.
                          kvCacheDtype:
                            maxLength: 253
                            pattern: ^[A-Za-z0-9][-A-Za-z0-9_./]*$
                            type: string
                            description: 'Precision of the KV cache, in the engine''s own words, such as fp8, q8_0 with llama.cpp,
                              or mxint8 on Qualcomm. Default: the engine''s choice.'
                          maxNumSeqs:
                            maximum: 65536
                            minimum: 1
                            type: integer
                            description: 'Most requests that the server runs at once. Default: the engine''s choice, or 4
                              with llama.cpp and on Qualcomm.'
                          args:
                            default: []
                            description: Server arguments, after the accelerator's and the model's.
                            items:
                              maxLength: 4096
                              type: string
                            maxItems: 128
                            type: array
                          env:
                            default: []
                            description: Server environment; overrides the accelerator's and the model's by name.
                            items:
                              properties:
                                name:
                                  description: Name of the variable.
                                  maxLength: 253
                                  pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                                  type: string
                                value:
                                  maxLength: 4096
                                  type: string
                                  description: 'Its value, taken literally: `$(NAME)` is not expanded.'
                                valueFrom:
                                  properties:
                                    secretKeyRef:
                                      description: The Secret that holds the value. A local run takes the variable of the
                                        same name from its own environment.
                                      properties:
                                        name:
                                          description: Name of the object.
                                          maxLength: 253
                                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                          type: string
                                        key:
                                          description: Key within it.
                                          maxLength: 253
                                          pattern: ^[-._a-zA-Z0-9]+$
                                          type: string
                                      required:
                                      - name
                                      - key
                                      type: object
                                  required:
                                  - secretKeyRef
                                  type: object
                                  description: Takes the value from a Secret. It is masked in logs and left out of results.
                              required:
                              - name
                              type: object
                              x-kubernetes-validations:
                              - message: give value or valueFrom, not both
                                rule: '!(has(self.value) == has(self.valueFrom))'
                            maxItems: 64
                            type: array
                            x-kubernetes-list-map-keys:
                            - name
                            x-kubernetes-list-type: map
                          tune:
                            properties:
                              objective:
                                default: Goodput
                                description: 'What to raise, at the highest load within the SLO: good requests a second, or
                                  good tokens per joule.'
                                enum:
                                - Goodput
                                - Efficiency
                                type: string
                                maxLength: 10
                              maxLaunches:
                                default: 20
                                description: Most times that the server is started, with the two launches that confirm the
                                  result.
                                maximum: 200
                                minimum: 4
                                type: integer
                              parameters:
                                additionalProperties:
                                  items:
                                    description: A value to try.
                                    x-kubernetes-preserve-unknown-fields: true
                                  maxItems: 64
                                  minItems: 1
                                  type: array
                                maxProperties: 16
                                minProperties: 1
                                type: object
                                description: 'The values to try for each of replicas, maxNumSeqs, kvCacheDtype, dtype, quantization,
                                  or a flag of the engine. Replicas share the variant''s devices, whose total stays. For a
                                  flag with no value, give true and false. Default: the engine''s usual settings.'
                            type: object
                            description: Searches for the settings at which this variant does best within the SLO, starting
                              from its own.
                        required:
                        - name
                        - accelerator
                        type: object
                      maxItems: 32
                      minItems: 1
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                      description: 'Ways to serve this model, one target each. Default: one per accelerator, on one device.'
                  required:
                  - name
                  - source
                  type: object
                maxItems: 64
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              workload:
                properties:
                  api:
                    default: Completions
                    description: The API that is called. Completions and Chat are streamed, at temperature 0.
                    enum:
                    - Completions
                    - Chat
                    - Embeddings
                    - Rerank
                    type: string
                    maxLength: 11
                  pattern:
                    default: ClosedLoop
                    description: ClosedLoop keeps `concurrency` requests in flight. Burst sends that many at once and waits
                      for the last. Poisson and Trace send each request when it is due, whatever the server does.
                    enum:
                    - ClosedLoop
                    - Burst
                    - Poisson
                    - Trace
                    type: string
                    maxLength: 10
                  outputTokens:
                    items:
                      maximum: 1000000
                      minimum: 1
                      type: integer
                    maxItems: 64
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: set
                    description: 'Axis of the matrix: tokens that each request generates. Default: 10, 50, 100, 200, 1024
                      and 2048.'
                  concurrency:
                    items:
                      maximum: 16384
                      minimum: 1
                      type: integer
                    maxItems: 64
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: set
                    description: 'Axis of the matrix: users, each with one request in flight unless there is a think time.
                      Default: 1, 2, 4, 16 and 32, or more for users who think, unless `spec.search` is set.'
                  thinkSeconds:
                    maximum: 3600
                    minimum: 0
                    type: number
                    description: 'Makes users people who read and think: the mean pause after a reply. Each pause is from
                      half to one and a half times this. It replaces the pauses of a mix or a preset, and 0 removes them.'
                  preset:
                    enum:
                    - Chat
                    - Rag
                    - Agent
                    - Code
                    - Summarize
                    - Reasoning
                    type: string
                    description: A ready-made mix, with the figures of a public trace.
                    maxLength: 9
                  mix:
                    items:
                      properties:
                        name:
                          description: Names the class in results.
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        weight:
                          default: 1
                          description: Its share of the conversations is its weight over that of all classes.
                          exclusiveMinimum: true
                          maximum: 1000000000000.0
                          type: number
                          minimum: 0
                        inputTokens:
                          description: New tokens in each turn's prompt.
                          x-kubernetes-preserve-unknown-fields: true
                        followUpTokens:
                          description: 'New tokens in each turn after the first. Default: `inputTokens`.'
                          x-kubernetes-preserve-unknown-fields: true
                        outputTokens:
                          description: Tokens in each reply.
                          x-kubernetes-preserve-unknown-fields: true
                        sharedPrefix:
                          properties:
                            tokens:
                              description: Its length. It comes before `inputTokens`, and adds to them.
                              maximum: 1000000
                              minimum: 1
                              type: integer
                            groups:
                              default: 1
                              description: How many different prefixes there are. Each is used equally often.
                              maximum: 1000
                              minimum: 1
                              type: integer
                          required:
                          - tokens
                          type: object
                          description: Text that conversations start with, such as a system prompt.
                        turns:
                          description: 'Requests in a conversation. Each carries the earlier ones, with the server''s replies.
                            Default: 1.'
                          x-kubernetes-preserve-unknown-fields: true
                        thinkSeconds:
                          description: 'The pause after each reply, until the next turn or the user''s next conversation.
                            Default: none.'
                          x-kubernetes-preserve-unknown-fields: true
                        maxTokens:
                          maximum: 100000000
                          minimum: 2
                          type: integer
                          description: Most tokens in a conversation, replies included. It ends before a turn that would pass
                            this, and a first prompt is cut to fit. Images come on top.
                        images:
                          properties:
                            count:
                              default: 1
                              description: Images in the first turn. Every image is different.
                              maximum: 64
                              minimum: 1
                              type: integer
                            width:
                              description: In pixels.
                              maximum: 8192
                              minimum: 16
                              type: integer
                            height:
                              description: In pixels.
                              maximum: 8192
                              minimum: 16
                              type: integer
                          required:
                          - width
                          - height
                          type: object
                          description: 'Images to send. They need `api: Chat`.'
                        slo:
                          properties:
                            percentile:
                              default: 95
                              description: 'A load meets the SLO when this percentage of its requests succeed within every
                                limit: 95, not 0.95.'
                              exclusiveMinimum: true
                              maximum: 100
                              type: number
                              minimum: 1
                            ttftSeconds:
                              exclusiveMinimum: true
                              maximum: 604800
                              type: number
                              description: Limit on the time to the first token.
                              minimum: 0
                            tpotSeconds:
                              exclusiveMinimum: true
                              maximum: 604800
                              type: number
                              description: Limit on a request's mean time per later token.
                              minimum: 0
                            latencySeconds:
                              exclusiveMinimum: true
                              maximum: 604800
                              type: number
                              description: Limit on the whole request, or the whole session of a workflow.
                              minimum: 0
                          type: object
                          x-kubernetes-validations:
                          - message: 'give at least one limit: ttftSeconds, tpotSeconds or latencySeconds'
                            rule: '!(!has(self.ttftSeconds) && !has(self.tpotSeconds) && !has(self.latencySeconds))'
                          description: Replaces the run's SLO for this class.
                      required:
                      - name
                      - inputTokens
                      - outputTokens
                      type: object
                    maxItems: 32
                    minItems: 1
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                    description: Classes of conversation with varying lengths, in place of the lists of input and output tokens.
                  requestsPerSecond:
                    items:
                      maximum: 100000
                      minimum: 0.0001
                      type: number
                    maxItems: 64
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: set
                    description: 'Axis of the matrix for Poisson, in place of concurrency: the mean rate of arrivals.'
                  burstiness:
                    maximum: 1000
                    minimum: 0.01
                    type: number
                    description: Shape of the gamma distribution of gaps between arrivals. 1 (the default) is Poisson; lower
                      is burstier.
                  trace:
                    properties:
                      path:
                        maxLength: 1024
                        minLength: 1
                        type: string
                        description: 'A file: relative to the manifest in a local run, and to the root of the results claim
                          on a cluster.'
                      configMapKeyRef:
                        description: A key of a ConfigMap, whose extension names the format. Cluster only.
                        properties:
                          name:
                            description: Name of the object.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                          key:
                            description: Key within it.
                            maxLength: 253
                            pattern: ^[-._a-zA-Z0-9]+$
                            type: string
                        required:
                        - name
                        - key
                        type: object
                      speed:
                        items:
                          maximum: 100000
                          minimum: 0.001
                          type: number
                        maxItems: 64
                        minItems: 1
                        type: array
                        x-kubernetes-list-type: set
                        description: 'Axis of the matrix: how many times faster than recorded the requests are sent. Default:
                          1, unless `spec.search` is set.'
                      blockTokens:
                        maximum: 1000000
                        minimum: 0
                        type: integer
                        description: 'Tokens that each of a request''s `hash_ids` stands for; 0 ignores them. Default: what
                          the lengths show.'
                    type: object
                    x-kubernetes-validations:
                    - message: give path or configMapKeyRef, not both
                      rule: '!(has(self.path) == has(self.configMapKeyRef))'
                    description: Requests to replay, with a time, an input length, an output length and perhaps `hash_ids`
                      for shared prefixes.
                  inputTokens:
                    items:
                      maximum: 1000000
                      minimum: 1
                      type: integer
                    maxItems: 64
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: set
                    description: 'Axis of the matrix: synthetic prompts of exactly this many tokens, as the server counts
                      them.'
                  batchSize:
                    items:
                      maximum: 16384
                      minimum: 1
                      type: integer
                    maxItems: 64
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: set
                    description: 'Axis of the matrix for Embeddings and Rerank: texts in each request. Default: 1, 8 and 32.'
                  prompts:
                    properties:
                      path:
                        maxLength: 1024
                        minLength: 1
                        type: string
                        description: 'A file: relative to the manifest in a local run, and to the root of the results claim
                          on a cluster.'
                      configMapKeyRef:
                        description: A key of a ConfigMap, whose extension names the format. Cluster only.
                        properties:
                          name:
                            description: Name of the object.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                          key:
                            description: Key within it.
                            maxLength: 253
                            pattern: ^[-._a-zA-Z0-9]+$
                            type: string
                        required:
                        - name
                        - key
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: give path or configMapKeyRef, not both
                      rule: '!(has(self.path) == has(self.configMapKeyRef))'
                    description: 'Your own prompts, as text, CSV, JSONL, Parquet or ShareGPT JSON. Default: 20 built-in prompts.'
                  maxTurns:
                    maximum: 1000
                    minimum: 1
                    type: integer
                    description: 'Most turns that are replayed of each conversation in `prompts`. Default: all.'
                  maxPromptCharacters:
                    maximum: 100000000
                    minimum: 1
                    type: integer
                    description: Leaves out longer prompts, so that a few outliers in a data set do not make cells overflow
                      the context.
                  prefixReuse:
                    default: Prevented
                    description: Prevented starts each prompt with a random tag and turns the prefix cache off on launched
                      servers, unless the workload itself shares prefixes. Allowed sends prompts as they are and leaves the
                      cache alone.
                    enum:
                    - Prevented
                    - Allowed
                    type: string
                    maxLength: 9
                  lengths:
                    default: Forced
                    description: Forced makes every reply as long as asked, if the server can. Natural lets replies end by
                      themselves, up to that length, and is used in any case on a server that cannot.
                    enum:
                    - Forced
                    - Natural
                    type: string
                    maxLength: 7
                  maxTotalTokens:
                    maximum: 1000000000000000
                    minimum: 1
                    type: integer
                    description: Most tokens, sent and generated, that the run may spend. Each target gets an equal share,
                      and stops before it would pass that.
                  steps:
                    items:
                      properties:
                        name:
                          description: Names the step in results. Later steps use its latest output as `{{name}}`.
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        api:
                          default: Chat
                          description: The kind of call. Its output is the generated text, the vector, the documents best
                            first, or the HTTP body.
                          enum:
                          - Chat
                          - Completions
                          - Embeddings
                          - Rerank
                          - HTTP
                          type: string
                          maxLength: 11
                        url:
                          maxLength: 1024
                          pattern: ^https?://[^\s/?#@]+(/[^\s?#]*)?$
                          type: string
                          description: 'Where the call goes: a server''s base URL, or the whole URL of an HTTP step. Default:
                            the target.'
                        apiKeySecretRef:
                          description: Bearer token for `url`. A local run takes it from `WATTBENCH_API_KEY_<NAME>`, the step's
                            name in upper case.
                          properties:
                            name:
                              description: Name of the object.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                            key:
                              description: Key within it.
                              maxLength: 253
                              pattern: ^[-._a-zA-Z0-9]+$
                              type: string
                          required:
                          - name
                          - key
                          type: object
                        model:
                          maxLength: 4096
                          type: string
                          description: 'Model name sent in the call. Default: the target''s.'
                        input:
                          default: '{{prompt}}'
                          description: The prompt, the text to embed, or the query to rank by. `{{prompt}}` is the session's
                            prompt.
                          maxLength: 16384
                          type: string
                        documents:
                          items:
                            maxLength: 16384
                            type: string
                          maxItems: 64
                          minItems: 1
                          type: array
                          description: What a Rerank step ranks. An entry that is only a reference to a list stands for all
                            of its items.
                        history:
                          default: false
                          description: Sends the session's earlier Chat turns before this one.
                          type: boolean
                        outputTokens:
                          maximum: 1000000
                          minimum: 1
                          type: integer
                          description: 'Tokens that each call generates. Default: the cell''s `outputTokens`.'
                        query:
                          additionalProperties:
                            maxLength: 4096
                            type: string
                          maxProperties: 32
                          type: object
                          description: Query parameters of an HTTP step; values may hold references.
                        body:
                          type: object
                          description: JSON that an HTTP step posts; without it the step is a GET. Its strings may hold references,
                            and a string that is only a reference keeps the output's type, such as a vector.
                          x-kubernetes-preserve-unknown-fields: true
                        select:
                          maxLength: 4096
                          type: string
                          description: The part of an HTTP step's JSON reply that is its output, as a dotted path; `*` takes
                            each item of a list.
                        repeat:
                          default: 1
                          description: How many times the step runs in a row. It may use its own last output, which is empty
                            at first.
                          maximum: 1000
                          minimum: 1
                          type: integer
                        withPrevious:
                          default: false
                          description: Starts the step together with the one before it. The next step waits for both.
                          type: boolean
                        fanOut:
                          maximum: 256
                          minimum: 1
                          type: integer
                          description: Makes this many calls at once. The step's output is the list of their outputs.
                        each:
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                          description: An earlier step whose output is a list. One call is made for each of its first `fanOut`
                            items, and within this step a reference to it stands for the item.
                        thinkSeconds:
                          default: 0
                          description: Pause after each call but the session's last. It is left out of the session's latency.
                            Calls that run together pause once, when all have ended.
                          maximum: 3600
                          minimum: 0
                          type: number
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - message: an HTTP step needs a url
                        rule: '!(self.api == ''HTTP'' && !has(self.url))'
                      - message: a Rerank step needs documents, such as ['{{search}}']
                        rule: '!(self.api == ''Rerank'' && !has(self.documents))'
                      - message: each needs fanOut, the most items to call for
                        rule: '!(has(self.each) && !has(self.fanOut))'
                    maxItems: 32
                    minItems: 1
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                    description: Makes each request a session of these calls, in order unless they run together.
                  repeats:
                    maximum: 100
                    minimum: 1
                    type: integer
                    description: 'How many times each point of the matrix is measured. Default: until throughput and power
                      vary under 5%, from two to five times.'
                  minDurationSeconds:
                    default: 10
                    description: Least length of a cell's window. The ramp before it, and the requests that outlast it, come
                      on top.
                    maximum: 86400
                    minimum: 0
                    type: number
                  minRequests:
                    default: 1
                    description: Least number of requests that count in a cell. Poisson has at least 20, and an SLO may need
                      more.
                    maximum: 1000000
                    minimum: 1
                    type: integer
                  warmupRequests:
                    default: 4
                    description: Untimed requests before the first cell, for each replica.
                    maximum: 10000
                    minimum: 0
                    type: integer
                  requestTimeoutSeconds:
                    exclusiveMinimum: true
                    maximum: 604800
                    type: number
                    description: 'Deadline of one request, queueing included. Default: 600 s plus 1 s per output token, counted
                      anew whenever another request of the cell ends well.'
                    minimum: 0
                type: object
                x-kubernetes-validations:
                - message: inputTokens makes synthetic prompts, so it cannot be used with prompts; remove one
                  rule: '!(has(self.prompts) && has(self.inputTokens))'
                - message: concurrency is for the ClosedLoop and Burst patterns; remove it
                  rule: '!(has(self.concurrency) && self.pattern in [''Poisson'', ''Trace''])'
                - message: 'requestsPerSecond and burstiness need `pattern: Poisson`'
                  rule: '!((has(self.requestsPerSecond) || has(self.burstiness)) && self.pattern != ''Poisson'')'
                - message: '`pattern: Trace` and a trace file go together; give both or neither'
                  rule: '!(has(self.trace) != (self.pattern == ''Trace''))'
                - message: a trace gives each request's lengths; remove prompts, inputTokens, outputTokens and steps
                  rule: '!(has(self.trace) && (has(self.prompts) || has(self.inputTokens) || has(self.outputTokens) || has(self.steps)))'
                - message: Embeddings and Rerank generate no tokens; remove outputTokens, trace and steps
                  rule: '!(self.api in [''Embeddings'', ''Rerank''] && (has(self.outputTokens) || has(self.trace) || has(self.steps)))'
                - message: batchSize is for the Embeddings and Rerank APIs; use concurrency instead
                  rule: '!(has(self.batchSize) && self.api in [''Completions'', ''Chat''])'
                - message: a preset is a ready-made mix; give mix or preset, not both
                  rule: '!(has(self.mix) && has(self.preset))'
                - message: a mix or preset gives the lengths; remove prompts, inputTokens, outputTokens, steps and trace
                  rule: '!((has(self.mix) || has(self.preset)) && (has(self.prompts) || has(self.inputTokens) || has(self.outputTokens)
                    || has(self.steps) || has(self.trace)))'
                - message: a mix or a preset generates text; use the Completions or Chat API
                  rule: '!((has(self.mix) || has(self.preset)) && self.api in [''Embeddings'', ''Rerank''])'
                - message: 'images need `api: Chat`'
                  rule: '!(has(self.mix) && self.api != ''Chat'' && self.mix.exists(c, has(c.images)))'
                - message: the Burst and Trace patterns have no pauses; remove thinkSeconds
                  rule: '!(has(self.thinkSeconds) && self.pattern in [''Burst'', ''Trace''])'
                description: The load that every target is measured under.
                default:
                  api: Completions
                  pattern: ClosedLoop
                  prefixReuse: Prevented
                  lengths: Forced
                  minDurationSeconds: 10
                  minRequests: 1
                  warmupRequests: 4
              slo:
                properties:
                  percentile:
                    default: 95
                    description: 'A load meets the SLO when this percentage of its requests succeed within every limit: 95,
                      not 0.95.'
                    exclusiveMinimum: true
                    maximum: 100
                    type: number
                    minimum: 1
                  ttftSeconds:
                    exclusiveMinimum: true
                    maximum: 604800
                    type: number
                    description: Limit on the time to the first token.
                    minimum: 0
                  tpotSeconds:
                    exclusiveMinimum: true
                    maximum: 604800
                    type: number
                    description: Limit on a request's mean time per later token.
                    minimum: 0
                  latencySeconds:
                    exclusiveMinimum: true
                    maximum: 604800
                    type: number
                    description: Limit on the whole request, or the whole session of a workflow.
                    minimum: 0
                type: object
                x-kubernetes-validations:
                - message: 'give at least one limit: ttftSeconds, tpotSeconds or latencySeconds'
                  rule: '!(!has(self.ttftSeconds) && !has(self.tpotSeconds) && !has(self.latencySeconds))'
                description: The service level that gives each cell `slo_met` and goodput.
              search:
                properties:
                  maxConcurrency:
                    maximum: 16384
                    minimum: 1
                    type: integer
                    description: Highest concurrency to try, for ClosedLoop and Burst.
                  maxRequestsPerSecond:
                    maximum: 100000
                    minimum: 0.1
                    type: number
                    description: Highest rate to try, for Poisson. The search goes in steps of 4.5%, down to a thousandth
                      of this.
                  maxSpeed:
                    maximum: 100000
                    minimum: 0.1
                    type: number
                    description: 'Highest speed to try, for a trace: how many times faster than recorded. Its steps are as
                      for a rate.'
                type: object
                x-kubernetes-validations:
                - message: give one of maxConcurrency, maxRequestsPerSecond and maxSpeed
                  rule: '!([has(self.maxConcurrency), has(self.maxRequestsPerSecond), has(self.maxSpeed)].filter(x, x).size()
                    != 1)'
                description: Finds the highest load that meets the SLO. It replaces the default list of loads.
              quality:
                properties:
                  questions:
                    properties:
                      path:
                        maxLength: 1024
                        minLength: 1
                        type: string
                        description: 'A file: relative to the manifest in a local run, and to the root of the results claim
                          on a cluster.'
                      configMapKeyRef:
                        description: A key of a ConfigMap, whose extension names the format. Cluster only.
                        properties:
                          name:
                            description: Name of the object.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                          key:
                            description: Key within it.
                            maxLength: 253
                            pattern: ^[-._a-zA-Z0-9]+$
                            type: string
                        required:
                        - name
                        - key
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: give path or configMapKeyRef, not both
                      rule: '!(has(self.path) == has(self.configMapKeyRef))'
                    description: Your labelled questions, or for an encoder queries with their passages. They are asked outside
                      the timed windows.
                  builtin:
                    default: Launched
                    description: 'Which targets get the few built-in questions: servers that wattbench launches, endpoints
                      too, or none.'
                    enum:
                    - Launched
                    - Always
                    - Never
                    type: string
                    maxLength: 8
                  maxOutputTokens:
                    default: 256
                    description: Longest answer to one of your questions. Raise it for a model that reasons first.
                    maximum: 1000000
                    minimum: 1
                    type: integer
                type: object
                description: Checks of the answers.
                default: {}
              power:
                properties:
                  policy:
                    enum:
                    - Required
                    - Optional
                    type: string
                    description: 'Required fails a target whose devices cannot be metered, before its model loads. Optional
                      leaves power null. Default: Optional for CPU and for endpoints with no `meter` or `power`, else Required.'
                    maxLength: 8
                  idleSeconds:
                    default: 10
                    description: How long power is measured with the model loaded and no requests. 0 skips it.
                    maximum: 3600
                    minimum: 0
                    type: number
                type: object
                description: How power is measured.
                default: {}
              results:
                properties:
                  claimName:
                    description: PersistentVolumeClaim that results are written to. Deleting the run never deletes them.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  path:
                    maxLength: 1024
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: must be a relative path without '..'
                      rule: '!self.startsWith(''/'') && !self.matches(''(^|/)[.][.](/|$)'')'
                    description: 'Folder within the claim. Default: the run''s name.'
                required:
                - claimName
                type: object
                description: Where results go. Required on a cluster.
              cache:
                properties:
                  claimName:
                    description: PersistentVolumeClaim for weights and compiled models, filled by a Job that holds no accelerator.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                required:
                - claimName
                type: object
                description: Where weights are kept on a cluster. Without it each pod downloads them while it holds its node.
              hubTokenSecretRef:
                description: Hugging Face token, for gated models. A local run takes it from `HF_TOKEN`.
                properties:
                  name:
                    description: Name of the object.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  key:
                    description: Key within it.
                    maxLength: 253
                    pattern: ^[-._a-zA-Z0-9]+$
                    type: string
                required:
                - name
                - key
                type: object
              scheduling:
                properties:
                  maxParallel:
                    maximum: 256
                    minimum: 1
                    type: integer
                    description: 'Most Jobs of this run at once. Default: no limit, or one if a claim lacks ReadWriteMany.'
                  priorityClassName:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                    description: PriorityClass of the pods.
                  queueName:
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                    description: Kueue LocalQueue that admits the Jobs.
                  gatherSeconds:
                    default: 300
                    description: How long a target of several nodes holds some of them while it waits for the rest. Then it
                      gives them back.
                    maximum: 86400
                    minimum: 5
                    type: integer
                type: object
                description: How the Jobs are queued.
                default: {}
              suspend:
                default: false
                description: Deletes the run's unfinished Jobs until it is false again. Finished cells are kept.
                type: boolean
              retry:
                default: 0
                description: Raise it to start failed targets again.
                maximum: 1000000
                minimum: 0
                type: integer
              fresh:
                maxLength: 63
                minLength: 1
                type: string
                description: Any text, such as a date. Changing it measures every target anew, beside the old results.
              ttlSecondsAfterFinished:
                maximum: 2147483647
                minimum: 0
                type: integer
                description: Deletes the run and its Jobs this long after it finishes. Results stay.
            required:
            - accelerators
            - models
            type: object
            description: What to measure.
            x-kubernetes-validations:
            - rule: has(self.results)
              message: a run on a cluster needs results.claimName, the volume to write to
            - rule: self.accelerators.all(a, has(a.image) || has(a.endpoint))
              message: each accelerator needs an image to launch, or an endpoint
            - rule: self.models.all(m, !has(m.variants) || m.variants.all(v, self.accelerators.exists(a, a.name == v.accelerator)))
              message: each variant's accelerator must be the name of an entry in spec.accelerators
          status:
            properties:
              phase:
                enum:
                - Pending
                - Running
                - Suspended
                - Succeeded
                - Failed
                - Invalid
                type: string
                description: A summary for people. Programs should wait on `conditions`.
                maxLength: 9
              reason:
                maxLength: 64
                type: string
                description: The reason that most needs attention, from the spec or from one of the targets.
              message:
                maxLength: 1000
                type: string
                description: The message that goes with it.
              finishedTargets:
                maxLength: 64
                type: string
                description: Targets that have succeeded or failed, out of all, such as `1/2`.
              progress:
                maxLength: 64
                type: string
                description: Cells done, out of all, such as `45/180`.
              flags:
                items:
                  maxLength: 64
                  type: string
                maxItems: 32
                type: array
                description: Every flag raised on any cell of the run.
              observedGeneration:
                type: integer
                description: The generation of the spec that this status describes.
              observedRetry:
                type: integer
                description: The value of `spec.retry` that has been acted on.
              completionTime:
                format: date-time
                maxLength: 32
                type: string
                description: When the last target finished. `ttlSecondsAfterFinished` counts from here.
              conditions:
                items:
                  properties:
                    type:
                      description: Accepted, Suspended, Finished or Succeeded.
                      maxLength: 64
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                      maxLength: 7
                    reason:
                      description: Why, as one word.
                      maxLength: 64
                      type: string
                    message:
                      description: Why, in full.
                      maxLength: 1000
                      type: string
                    observedGeneration:
                      description: The generation of the spec that it describes.
                      type: integer
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      maxLength: 32
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - observedGeneration
                  - lastTransitionTime
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
                description: The state of the run, for programs.
              targets:
                items:
                  properties:
                    name:
                      description: '`<model>.<variant>`.'
                      maxLength: 253
                      type: string
                    phase:
                      description: Pending, Checking, Downloading, Compiling, Starting, WarmingUp, Measuring, Waiting, Done,
                        Suspended, Succeeded or Failed. Only the last two are final.
                      maxLength: 64
                      type: string
                    reason:
                      maxLength: 64
                      type: string
                      description: Why it waits or failed, as one word that the troubleshooting page lists.
                    message:
                      maxLength: 1000
                      type: string
                      description: What was seen, and what to do about it.
                    revision:
                      description: Hash of the parts of the spec that this target depends on. A new one starts the target
                        again.
                      maxLength: 64
                      type: string
                    job:
                      maxLength: 253
                      type: string
                      description: The Job that works on it.
                    node:
                      maxLength: 253
                      type: string
                      description: The node of that Job's latest pod.
                    cellsDone:
                      type: integer
                      description: Cells measured, reused or skipped.
                    cellsTotal:
                      type: integer
                      description: Cells planned.
                    cellsInvalid:
                      type: integer
                      description: Measured cells whose numbers must not be used.
                    secondsLeft:
                      type: integer
                      description: The runner's estimate of the time to its last cell.
                    flags:
                      items:
                        maxLength: 64
                        type: string
                      maxItems: 32
                      type: array
                      description: Every flag raised on its cells so far.
                    failedPods:
                      items:
                        maxLength: 253
                        type: string
                      maxItems: 3
                      type: array
                      description: Pods that their node evicted under pressure, or that failed while a sidecar ran on. A Job
                        counts neither, so the operator does, and the third fails the target.
                    prepared:
                      items:
                        maxLength: 253
                        type: string
                      maxItems: 2
                      type: array
                      description: Prepare Jobs that did their work, and were deleted because a sidecar ran on.
                  required:
                  - name
                  - phase
                  - revision
                  type: object
                maxItems: 256
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                description: One entry per target, in the manifest's order.
            type: object
            description: What the operator has observed.
            default:
              reason: WaitingForOperator
              message: 'No operator has seen this run. If that lasts, none watches this namespace: apply the run in the operator''s
                own, or add this one to the chart''s `namespaces`. Or the operator''s pod is not running.'
