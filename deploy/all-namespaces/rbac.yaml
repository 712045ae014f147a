# Generated from the chart by scripts/cluster/generate.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/instance: wattbench
    app.kubernetes.io/name: wattbench
    app.kubernetes.io/version: 0.2.0
  name: wattbench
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
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: wattbench
    app.kubernetes.io/name: wattbench
    app.kubernetes.io/version: 0.2.0
  name: wattbench
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: wattbench}
subjects:
  - kind: ServiceAccount
    name: "wattbench"
    namespace: "wattbench"
