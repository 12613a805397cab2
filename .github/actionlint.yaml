self-hosted-runner:
  labels: [radeon]
