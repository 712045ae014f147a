# How capacity and energy grow from 1 to 32 replicas, on four nodes with eight GPUs each. See docs/nodes.md.
apiVersion: wattbench.dev/v1alpha1
kind: BenchmarkRun
metadata:
  name: scale
spec:
  accelerators:
    - name: h100
      vendor: NVIDIA
      image: "vllm/vllm-openai:v0.33.0"
      nodeSelector: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}
  models:
    - name: qwen-8b
      source: Qwen/Qwen3-8B
      maxModelLen: 8192
      variants:
        - {name: x1, accelerator: h100}
        - {name: x2, accelerator: h100, replicas: 2}
        - {name: x4, accelerator: h100, replicas: 4}
        - {name: x8, accelerator: h100, replicas: 8}
        - {name: x16, accelerator: h100, replicas: 8, nodes: 2}
        - {name: x32, accelerator: h100, replicas: 8, nodes: 4}
  workload:
    api: Chat
    inputTokens: [1024]
    outputTokens: [256]
  slo: {percentile: 95, ttftSeconds: 2, tpotSeconds: 0.05}
  search: {maxConcurrency: 8192}
  # Both claims need ReadWriteMany.
  results: {claimName: results}
  cache: {claimName: model-cache}
