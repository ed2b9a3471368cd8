"""Runs the program that a kubeconfig names to get a token or a client certificate."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import os
from datetime import datetime
from typing import Annotated

import msgspec

from trimtab.kube.errors import UsageError
from trimtab.kube.kubeconfig import MAX_CREDENTIAL_BYTES, Confidential, Endpoint, Exec
from trimtab.kube.model import Json, decode, encode

TIMEOUT = 180
"""Seconds. Long enough for a login in a browser."""

_CLUSTER_EXTENSION = "client.authentication.k8s.io/exec"


class Issued(Confidential):
    """What a plugin printed. The certificate and its key are PEM."""

    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: Annotated[datetime, msgspec.Meta(tz=True)] | None = None


class _Reply(Confidential):
    api_version: str
    status: Issued


async def run_plugin(plugin: Exec, endpoint: Endpoint) -> Issued:
    """The plugin's standard error is ours, as under kubectl, so that its prompts are seen."""
    name = f"the credential plugin {plugin.command!r}"
    try:
        async with asyncio.timeout(TIMEOUT):
            output = await _output(plugin, endpoint, name)
        reply = decode(output, _Reply)
    except TimeoutError:
        raise UsageError(f"{name} did not finish within {TIMEOUT} seconds") from None
    except OSError as error:
        hint = f" ({' '.join(plugin.install_hint.split())!r})" if plugin.install_hint else ""
        raise UsageError(f"cannot run {name}: {error.strerror}{hint}") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UsageError(f"{name} did not print an ExecCredential: {error}") from None
    if reply.api_version != plugin.api_version:
        raise UsageError(f"{name} answered in {reply.api_version!r}, but the kubeconfig asks for {plugin.api_version}")
    if not (reply.status.token or reply.status.client_certificate_data):
        raise UsageError(f"{name} gave neither a token nor a client certificate")
    return reply.status


async def _output(plugin: Exec, endpoint: Endpoint, name: str) -> bytes:
    interactive = plugin.interactive_mode != "Never" and os.isatty(0)
    if plugin.interactive_mode == "Always" and not interactive:
        raise UsageError(f"{name} has interactiveMode Always, but standard input is not a terminal")
    spec: Json = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(endpoint)
    request = encode({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}).decode()
    process = await asyncio.create_subprocess_exec(
        plugin.command,
        *plugin.args,
        env=os.environ | {variable.name: variable.value for variable in plugin.env} | {"KUBERNETES_EXEC_INFO": request},
        stdin=None if interactive else asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
    )
    assert process.stdout
    try:
        output = b""
        while chunk := await process.stdout.read(MAX_CREDENTIAL_BYTES):
            output += chunk
            if len(output) > MAX_CREDENTIAL_BYTES:
                raise UsageError(f"{name} printed more than 1 MiB")
        if code := await process.wait():
            raise UsageError(f"{name} failed with exit code {code}")
        return output
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        # Reading to the end closes the pipe, unless a child of the plugin holds it open.
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(process.communicate(), 1)


def _cluster_info(endpoint: Endpoint) -> Json:
    info = {
        "server": endpoint.server,
        "tls-server-name": endpoint.tls_server_name,
        "insecure-skip-tls-verify": endpoint.insecure_skip_tls_verify,
        "certificate-authority-data": base64.b64encode(endpoint.authority()).decode(),
        "proxy-url": endpoint.proxy_url,
        "config": next((each.extension for each in endpoint.extensions if each.name == _CLUSTER_EXTENSION), None),
    }
    return {field: value for field, value in info.items() if value}
