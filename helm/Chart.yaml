apiVersion: v2
name: rankband
description: A real-time leaderboard service with exact global ranks over score bands
type: application
version: 0.1.0
appVersion: 0.1.0
# Each node's Redis is a sidecar container.
kubeVersion: ">=1.29.0-0"
