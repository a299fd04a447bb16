apiVersion: v2
name: fabricbench
description: Measures how fast data moves in GPU clusters
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
