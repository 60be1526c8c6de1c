#!/usr/bin/env bash
# The least that a trial takes: patch, rollout status, Job, wait, read the metric. It checks nothing
# and cleans up nothing. Prints each trial's start time, size and metric.
# Usage: bare.sh NAMESPACE JOB_FILE SIZE...
set -euo pipefail
k() { kubectl --namespace "$namespace" "$@"; }
namespace=$1 job=$2

for size in "${@:3}"; do
  began=$EPOCHREALTIME
  container="{name: web, env: [{name: SIZE, value: '$size'}]}"
  k patch deployment/web --patch "spec: {template: {spec: {containers: [$container]}}}" >/dev/null
  k rollout status deployment/web >/dev/null
  name=$(k create --filename "$job" --output name)
  k wait --for condition=complete --timeout 120s "$name" >/dev/null
  echo "$began $size $(k logs "$name" | grep -o 'size=[0-9]*')"
done
