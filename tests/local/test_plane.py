import pytest

from trimtab import KubeError, Unreachable


def test_a_plane_that_was_killed_starts_again_with_its_credentials(start_plane):
    plane = start_plane()
    before = plane.kubeconfig.read_text()
    plane.stop()
    with pytest.raises(Unreachable):
        plane.request("GET", "/version")
    plane.start()
    assert plane.kubeconfig.read_text() == before
    assert "namespace/default" in plane.kubectl("get", "namespaces", "-oname")


def test_a_refused_manifest_is_raised_with_the_complaint(plane):
    with pytest.raises(KubeError, match="Not_A_Name"):
        plane.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "Not_A_Name"}})
