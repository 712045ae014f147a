# shellcheck shell=bash
# Sourced after use_venv. Puts Prometheus on PATH.
conda_tools prometheus prometheus=2.34.0
