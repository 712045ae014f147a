# Measures a service that is already deployed, such as by KServe, llm-d or Dynamo, and takes its energy from the
# cluster's Prometheus. Set the two URLs, and the labels that select the service's GPUs. With readings every 30 s, each
# cell takes five minutes.
apiVersion: wattbench.dev/v1alpha1
kind: BenchmarkRun
metadata:
  name: deployed
spec:
  accelerators:
    - name: production
      endpoint:
        url: http://llm.serving:8000
        power:
          prometheus: http://prometheus.monitoring:9090
          query: DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION{exported_namespace="serving", exported_pod=~"llm-.*"}
          unit: Millijoules
  models:
    - name: llama
      source: meta-llama/Llama-3.1-8B-Instruct
  workload:
    api: Chat
    outputTokens: [200]
    concurrency: [16, 64, 256]
  results:
    claimName: results
