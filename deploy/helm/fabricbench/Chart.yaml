apiVersion: v2
name: fabricbench
description: Measures how fast data moves in GPU clusters
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.27.0-0"
