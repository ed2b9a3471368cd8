import asyncio

import pytest

from trimtab import Key, listening
from trimtab.eventing.delivery.dialer import trusting_only
from trimtab.eventing.entrance import choosing
from trimtab.eventing.security.certificates import Certificate
from trimtab.kube.builtin.core import Secret
from trimtab.runtime.certificates import issue_serving_certificate


async def test_one_port_serves_each_service_its_own_certificate_once_there_is_one():
    certificates = {
        f"{name}.system.svc": Certificate(Key("system", name)) for name in ("broker-ingress", "broker-filter")
    }

    async with listening("events", None, "127.0.0.1", 0, choosing(*certificates.values())) as port:
        for host, certificate in certificates.items():
            made = issue_serving_certificate([host])
            options = {"ssl": trusting_only(made.ca.decode()), "server_hostname": host}
            with pytest.raises(OSError):
                await asyncio.open_connection("127.0.0.1", port, **options)
            certificate.changed(None, Secret(data={"tls.crt": made.certificate, "tls.key": made.key}))
            _, writer = await asyncio.open_connection("127.0.0.1", port, **options)
            assert writer.get_extra_info("peercert")["subjectAltName"] == (("DNS", host),)
            writer.transport.abort()
