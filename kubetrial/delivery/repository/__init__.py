"""Writes changed settings into a team's own files: manifests, Kustomize overlays and Helm values.

Read `proposal` first. It finds the `Source` that renders each live object, and tries that source's
candidate edits in a scratch copy (`workspace`) until the real `kustomize` or `helm` gives the
changed object and no other difference. No edit is trusted, so finding candidates can be
guesswork. `yaml_text` makes each edit without disturbing the lines around it.
"""
