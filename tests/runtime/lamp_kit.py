from pathlib import Path

LAMPS = Path(__file__).parent / "operators/lamps.py"


class Lamps:
    """The lamps of one test, which has an API group to itself."""

    def __init__(self, plane, namespace):
        self.plane, self.namespace, self.group = plane, namespace, f"{namespace}.example"
        self.env = {"LAMPS_GROUP": self.group}

    def path(self, version, name=""):
        return f"/apis/{self.group}/{version}/namespaces/{self.namespace}/lamps/{name}".rstrip("/")

    def create(self, version, name, **spec):
        body = {"apiVersion": f"{self.group}/{version}", "kind": "Lamp", "metadata": {"name": name}, "spec": spec}
        return self.plane.request("POST", self.path(version), body)

    def get(self, version, name=""):
        return self.plane.request("GET", self.path(version, name))

    def status(self, version, name, field):
        return self.get(version, name).get("status", {}).get(field)
