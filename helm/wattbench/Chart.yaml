apiVersion: v2
name: wattbench
description: Benchmarks the speed and energy of LLM serving on mixed accelerator fleets
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
