"""Scenario files. README.md describes their format."""

import json
from dataclasses import dataclass
from pathlib import Path

import yaml


@dataclass(eq=False)
class Scenario:
    path: Path
    content: dict

    @classmethod
    def read(cls, path):
        return cls(path, yaml.load(path.read_bytes(), yaml.CSafeLoader))

    @property
    def steps(self):
        return self.content["steps"]

    @property
    def config(self):
        return self.content.get("config", {})

    @property
    def generated(self):
        return self.content.get("generated", False)

    @property
    def group(self):
        """Equal for scenarios that can share one run of the subject."""
        return json.dumps([self.config, self.content.get("alone") and str(self.path)], sort_keys=True)

    def states(self):
        """All that is observed after each step that has an answer."""
        state = {}
        for step in self.steps:
            if "expect" in step:
                state = after(state, step)
                yield state

    def write(self):
        self.path.write_text(yaml.dump(self.content, Dumper=_Writer, sort_keys=False, width=200))


def after(state, step):
    return {key: value for key, value in (state | step["expect"]).items() if value is not None}


def expand(node):
    """Turns `requests` directly under a pod's `spec` into one container."""
    if isinstance(node, list):
        return [expand(child) for child in node]
    if not isinstance(node, dict):
        return node
    node = {key: expand(child) for key, child in node.items()}
    if isinstance(spec := node.get("spec"), dict) and "requests" in spec:
        spec["containers"] = [{"name": "main", "image": "none", "resources": {"requests": spec.pop("requests")}}]
        spec.setdefault("restartPolicy", "Never")
    return node


class _Writer(yaml.SafeDumper):
    """Writes on one line whatever fits, and never uses anchors."""

    def ignore_aliases(self, data):
        return True

    def represent_data(self, data):
        node = super().represent_data(data)
        if isinstance(node, yaml.CollectionNode):
            node.flow_style = len(json.dumps(data).replace('"', "")) <= 125 and "expect" not in data
        return node
