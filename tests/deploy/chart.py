"""Renders the chart with the real Helm."""

import json
import subprocess
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
CHART = ROOT / "helm"
CLUSTER = {"etcd": {"endpoints": ["etcd:2379"]}, "cassandra": {"hosts": ["cassandra"]}}


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=200, **options)


def succeed(*command, **options):
    done = run(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def template(values, release="rankband"):
    return run("helm", "template", release, CHART, "--kube-version=1.29.0", "--values=-", input=json.dumps(values))


def render(values, release="rankband"):
    """Each manifest, by kind and name."""
    done = template(values, release)
    assert done.returncode == 0, done.stderr
    return {(one["kind"], one["metadata"]["name"]): one for one in yaml.safe_load_all(done.stdout) if one}


def workloads(manifests):
    """By role."""
    found = (one for (kind, _), one in manifests.items() if kind in ("Deployment", "StatefulSet"))
    return {one["metadata"]["labels"]["app.kubernetes.io/component"]: one for one in found}
