"""Small queues and histories."""

from trimtab.kube.model import convert
from trimtab.queue.api import ClusterQueue, ResourceFlavor
from trimtab.queue.config import Configuration
from trimtab.queue.simulation.history import completed
from trimtab.queue.simulation.replay import Played, Replay
from trimtab.queue.simulation.setting import Setting
from trimtab.queue.simulation.sheet import read_sheet

FLAVOR = convert({"metadata": {"name": "standard"}}, ResourceFlavor)


def queue(name, cpus, flavor="standard", **spec):
    flavors = [{"name": flavor, "resources": [{"name": "cpu", "nominalQuota": cpus}]}]
    groups = [{"coveredResources": ["cpu"], "flavors": flavors}]
    spec = {"namespaceSelector": {}, "resourceGroups": groups, **spec}
    return convert({"metadata": {"name": name}, "spec": spec}, ClusterQueue)


def jobs(*rows, header="name,queue,submitted,duration,cpu,priority"):
    return completed(read_sheet("\n".join([header, *rows]), "jobs.csv")).jobs


def played(objects, history, config=None, **options):
    setting = Setting(config or Configuration(), [FLAVOR, *objects], history)
    return Played(setting, history, *Replay(setting, history, **options).play(range(len(history)), lambda done: None))
