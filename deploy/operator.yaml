# Generated from the chart by scripts/cluster/generate.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "wattbench"
  namespace: "wattbench"
  labels:
    app.kubernetes.io/name: wattbench
    app.kubernetes.io/instance: "wattbench"
    app.kubernetes.io/version: "0.2.0"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/instance: wattbench
    app.kubernetes.io/name: wattbench
    app.kubernetes.io/version: 0.2.0
  name: wattbench
  namespace: wattbench
rules:
  - {apiGroups: [wattbench.dev], resources: [benchmarkruns], verbs: [list, watch, delete]}
  - {apiGroups: [wattbench.dev], resources: [benchmarkruns/status], verbs: [patch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list, watch, create, delete]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [create]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods/log, persistentvolumeclaims], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [list, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: wattbench
    app.kubernetes.io/name: wattbench
    app.kubernetes.io/version: 0.2.0
  name: wattbench
  namespace: wattbench
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: wattbench}
subjects:
  - kind: ServiceAccount
    name: "wattbench"
    namespace: "wattbench"
---
apiVersion: v1
kind: Service
metadata:
  name: wattbench
  namespace: "wattbench"
  labels:
    app.kubernetes.io/name: wattbench
    app.kubernetes.io/instance: "wattbench"
    app.kubernetes.io/version: "0.2.0"
spec:
  selector:
    app.kubernetes.io/name: wattbench
    app.kubernetes.io/instance: "wattbench"
  ports:
    - {name: metrics, port: 8080, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: wattbench
  namespace: "wattbench"
  labels:
    app.kubernetes.io/name: wattbench
    app.kubernetes.io/instance: "wattbench"
    app.kubernetes.io/version: "0.2.0"
spec:
  # Two operators would both act on every run.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels:
      app.kubernetes.io/name: wattbench
      app.kubernetes.io/instance: "wattbench"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: wattbench
        app.kubernetes.io/instance: "wattbench"
        app.kubernetes.io/version: "0.2.0"
        wattbench.dev/role: operator
    spec:
      serviceAccountName: "wattbench"
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm:
              labelSelector:
                matchLabels:
                  wattbench.dev/role: measure
              topologyKey: kubernetes.io/hostname
            weight: 100
      containers:
        - name: operator
          image: "wattbench:0.2.0"
          imagePullPolicy: IfNotPresent
          args:
            - operator
            - --address=0.0.0.0
            - --port=8080
            - --runner-image=$(RUNNER_IMAGE)
            - --runner-pull-policy=IfNotPresent
            - --namespace=wattbench
          env:
            - name: RUNNER_IMAGE
              value: "wattbench:0.2.0"
            - name: POD_ID
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 90
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          # Fails while a reconcile or the resync is stuck.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 50m
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
