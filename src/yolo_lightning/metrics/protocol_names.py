"""The names of the ways to score a detector. An mAP is never shown without one."""

PROTOCOLS = {"voc07": "VOC2007 11-point", "voc12": "VOC2012 all-point"}


def describe_protocol(protocol: str, iou: float) -> str:
    if protocol == "coco":
        return "COCO, IoU 0.5 to 0.95"
    return f"{PROTOCOLS[protocol]}, IoU {iou:g}"
