"""Quota for devices that pods claim through dynamic resource allocation. Pure, like the scheduler that it serves."""

from trimtab.queue.devices.charges import Devices, Unchargeable, check_selectors
from trimtab.queue.devices.kinds import DEVICE_KINDS, DeviceClass, ResourceClaimTemplate, ResourceSlice

__all__ = [
    "DEVICE_KINDS",
    "DeviceClass",
    "Devices",
    "ResourceClaimTemplate",
    "ResourceSlice",
    "Unchargeable",
    "check_selectors",
]
