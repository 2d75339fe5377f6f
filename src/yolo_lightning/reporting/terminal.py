"""Tables for the terminal."""

from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from yolo_lightning.metrics.protocol_names import describe_protocol
from yolo_lightning.system.names import printable


def cell(value: Any) -> str:
    if value is None:
        return "-"
    return f"{value:.3f}" if isinstance(value, float) else printable(str(value))


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    table = Table(box=box.SIMPLE_HEAD)
    for name in header:
        table.add_column(Text(printable(name)), overflow="fold")  # as Text, brackets are not markup
    for row in rows:
        table.add_row(*(Text(cell(value)) for value in row))
    console = Console()
    if not console.is_terminal:
        console.width = 10_000  # a log has no edge to fold at
    console.print(table)


def class_table(results: dict[str, Any]) -> list[Sequence[Any]]:
    """A header and a row for each class. Training's results have only the AP."""
    if "by_class" not in results:
        return [("class", "AP"), *results["ap"].items()]
    by_class, point, coco = results["by_class"], results["best_f1"], results["coco"]
    objects = sum(row["objects"] for row in by_class.values())
    total = objects, point["precision"], point["recall"], coco["ap50"], coco["ap"], results["map"]
    table = [
        ("class", "objects", "precision", "recall", "AP50", "AP", f"{results['protocol']} AP"),
        *((name, *row.values(), results["ap"][name]) for name, row in by_class.items()),
        ("(all)", *total),
    ]
    return [row[:-1] if results["protocol"] == "coco" else row for row in table]


def print_score(results: dict[str, Any]) -> None:
    if "map" not in results:  # of pretraining
        figures = (
            f"top-1 {results['top1']:.4f} and top-5 {results['top5']:.4f}"
            if "top1" in results
            else f"Similarity to the teacher {results['similarity']:.4f}"
        )
        print(f"{figures} on {results['split']} ({results['images']:,} images)")
        return
    header, *rows = class_table(results)
    print_table(header, rows)
    print(
        f"mAP {results['map']:.4f} on {results['split']} "
        f"({results['images']:,} images; {describe_protocol(results['protocol'], results['iou'])})"
    )
    if (coco := results.get("coco")) and coco["ap"] is not None:
        print(f"By COCO's rule: AP50 {coco['ap50']:.4f}, AP {coco['ap']:.4f}")
    if seen := results.get("trained_on"):
        print(f"The model has trained on {seen:,} of the {results['images']:,} images.")
