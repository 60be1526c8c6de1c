# Deploys the flows to the work pool named kubetrial, whose workers have kubetrial installed:
#
#   prefect work-pool create kubetrial --type process
#   prefect deploy --all --prefect-file deployments/prefect.yaml
#
# Put no experiment's YAML in this file, as `prefect deploy` erases its templates. Give the name
# that `kubetrial save` prints, and have the workers share that store.
name: kubetrial

pull:  # the code is installed, so there is nothing to fetch
  - prefect.deployments.steps.set_working_directory:
      directory: /tmp

definitions:
  work_pool: &pool
    name: kubetrial

deployments:
  - name: experiment
    entrypoint: kubetrial.flows.run_experiment
    work_pool: *pool
  - name: tune
    entrypoint: kubetrial.flows.tune_workload
    work_pool: *pool
  - name: check
    entrypoint: kubetrial.flows.check_change
    work_pool: *pool
  - name: canary
    entrypoint: kubetrial.flows.run_canary
    work_pool: *pool
  - name: fleet
    entrypoint: kubetrial.flows.tune_fleet
    work_pool: *pool
  - name: model-reconcile
    entrypoint: kubetrial.flows.reconcile_models
    work_pool: *pool
    schedules:
      - {slug: model-reconcile, interval: 300}
  - name: sweep
    entrypoint: kubetrial.flows.sweep
    work_pool: *pool
    schedules:
      - {slug: sweep, interval: 600}
  - name: verify
    entrypoint: kubetrial.flows.verify_changes
    work_pool: *pool
    schedules:
      - {slug: verify, interval: 900}
  - name: sync
    entrypoint: kubetrial.flows.sync
    work_pool: *pool
