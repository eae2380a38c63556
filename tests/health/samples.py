"""Reports of each format."""

import json

NODE = "q-st-cr-1"
R = "huawei.com/Ascend910"


def cards(*numbers, chip="Ascend910"):
    return ",".join(f"{chip}-{number}" for number in numbers)


def fault(number, handling, chip="Ascend910"):
    named = {"fault_type": "CardUnhealthy", "npu_name": cards(number, chip=chip)}
    return named | {"fault_handling": handling, "fault_code": "80E18402"}


def ascend(node=NODE, *, dead=(), cut=(), faults=(), noded="Healthy", switch="Healthy", **more):
    annotations = {
        R: cards(*(number for number in range(8) if number not in dead)),
        f"{R}-Unhealthy": cards(*dead),
        f"{R}-NetworkUnhealthy": cards(*cut),
        f"{R}-Fault": json.dumps(list(faults)),
        "nodedNodeHealtyStatus": noded,
        "NodeStatus": switch,
    }
    return {"node": node, "annotations": annotations, "labels": {"nodeDEnable": "on"}, **more}


def dead_card(node=NODE, **more):
    return ascend(node, dead=[2], faults=[fault(2, "SeparateNPU")], **more)


def generic(node=NODE, state="NodeUnhealthy", **more):
    return {"node": node, "state": state, **more}


def dcgm(*results, category="Hardware", test="memory"):
    """Each result is a status, or a status and a severity, for GPU 0 and so on."""

    def result(number, status, severity=None):
        warning = {"warning": "ECC errors", "error_id": 4, "error_severity": severity}
        said = {"entity_group": "GPU", "entity_group_id": 1, "entity_id": number, "status": status}
        return said | ({} if severity is None else {"warnings": [warning]})

    listed = [result(n, *([r] if isinstance(r, str) else r)) for n, r in enumerate(results)]
    tests = [{"name": test, "results": listed}]
    return {"DCGM Diagnostic": {"test_categories": [{"category": category, "tests": tests}]}}


def xid(number, stamp="[ 1234.567890]", device="0000:3b:00", said="pid=1234, name=python"):
    return f"{stamp} NVRM: Xid (PCI:{device}): {number}, {said}\n"


def nvsentinel(node=NODE, **more):
    return {
        "nodeName": node,
        "agent": "gpu-health-monitor",
        "componentClass": "GPU",
        "checkName": "GpuMemWatch",
        "isFatal": True,
        "message": "uncorrectable ECC error",
        "errorCode": ["DCGM_FR_VOLATILE_DBE_DETECTED"],
        "entitiesImpacted": [{"entityType": "GPU", "entityValue": "3"}],
        "recommendedAction": "COMPONENT_RESET",
    } | more
