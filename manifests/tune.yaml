# Two kinds of hardware, each at its best settings for the same traffic and SLO. See docs/tune.md.
apiVersion: wattbench.dev/v1alpha1
kind: BenchmarkRun
metadata:
  name: tune
spec:
  accelerators:
    - {name: h100, vendor: NVIDIA, image: "vllm/vllm-openai:v0.33.0", nodeSelector: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}}
    - {name: l40s, vendor: NVIDIA, image: "vllm/vllm-openai:v0.33.0", nodeSelector: {nvidia.com/gpu.product: NVIDIA-L40S}}
  models:
    - name: qwen-8b
      source: Qwen/Qwen3-8B
      maxModelLen: 8192
      variants:
        - {name: h100, accelerator: h100, devices: 2, tune: {}}  # the engine's usual settings
        - name: l40s
          accelerator: l40s
          devices: 4
          tune:
            maxLaunches: 16
            parameters:
              replicas: [1, 2, 4]
              kvCacheDtype: [auto, fp8]
              maxNumSeqs: [32, 64, 128, 256]
              --max-num-batched-tokens: [512, 2048, 8192]
  workload:
    inputTokens: [1000]
    outputTokens: [200]
  slo: {ttftSeconds: 1, tpotSeconds: 0.05}
  results: {claimName: results}
  cache: {claimName: model-cache}
