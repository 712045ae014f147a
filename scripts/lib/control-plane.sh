# shellcheck shell=bash
# Sourced after use_venv. Puts kubectl, etcd, the API server, the controller manager and the scheduler on PATH.
conda_tools control-plane kubernetes-{server,client}=1.34.3 etcd=3.4.16
