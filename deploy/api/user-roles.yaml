# Generated from the chart by scripts/cluster/generate.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wattbench-admin
  labels:
    app.kubernetes.io/name: wattbench
    app.kubernetes.io/instance: "wattbench"
    app.kubernetes.io/version: "0.2.0"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [wattbench.dev]
    resources: [benchmarkruns/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wattbench-edit
  labels:
    app.kubernetes.io/name: wattbench
    app.kubernetes.io/instance: "wattbench"
    app.kubernetes.io/version: "0.2.0"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [wattbench.dev]
    resources: [benchmarkruns]
    verbs: [create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wattbench-view
  labels:
    app.kubernetes.io/name: wattbench
    app.kubernetes.io/instance: "wattbench"
    app.kubernetes.io/version: "0.2.0"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [wattbench.dev]
    resources: [benchmarkruns, benchmarkruns/status]
    verbs: [get, list, watch]
